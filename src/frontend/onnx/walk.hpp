// Walks a graph's nodes in order, keeping a value for each name.
#pragma once

#include "frontend/onnx/catalog.hpp"
#include "frontend/onnx/inputs.hpp"

namespace plait::onnx {

/// The outputs of a model's graph. An input takes the place of an initializer of its name.
Data walk(Environment& environment, const Catalog& catalog, const GraphProto& graph,
          const NamedData& inputs);

}  // namespace plait::onnx
