// Ranks that depend on data, as that of `nonzero().squeeze()` does.
//
// A node whose result's rank only a run can tell throws a Fork. It is then imported both ways, in a
// branch, together with as many of the nodes that follow as it takes for the two ways to agree in
// their ranks again. An output of the model need never agree.
#pragma once

#include <functional>

#include "frontend/onnx/frame.hpp"

namespace plait::onnx {

/// Takes each of the graph's nodes to `import`, which binds the node's outputs in `frame`.
void import_nodes(Environment& environment, const GraphProto& graph, Frame& frame,
                  const std::function<void(const NodeProto&)>& import);

}  // namespace plait::onnx
