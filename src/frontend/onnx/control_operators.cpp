// Operators that run a subgraph.
#include "frontend/onnx/operators.hpp"

namespace plait::onnx {
namespace {

Results branch(Node& node) {
  node.input(0, Elements::Bool);
  ops::item(node.input(0), "the condition");
  const GraphProto& yes = node.graph("then_branch");
  const GraphProto& no = node.graph("else_branch");
  return node.environment().call_graph(node.literals(0, "the condition")[0].is_true() ? yes : no,
                                       {});
}

}  // namespace

Operators control_operators() { return {{"If", branch}}; }

}  // namespace plait::onnx
