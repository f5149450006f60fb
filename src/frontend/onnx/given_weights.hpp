#pragma once

#include "frontend/onnx/proto.hpp"
#include "frontend/weights.hpp"

namespace plait::onnx {

/// Makes each weight an initializer, which refers to it. An input that had none is one no longer.
void take_weights(GraphProto& graph, const frontend::Weights& weights);

/// With those of its subgraphs.
std::vector<std::string> initializer_names(const GraphProto& graph);

}  // namespace plait::onnx
