#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "interpret/interpret.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// The evaluator takes about as long over this many steps as LLVM does over a kernel.
constexpr int64_t kMostFoldedSteps = 1 << 16;

Tensor stand_in_for(Tensor tensor) {
  return input(tensor.context(), "", tensor.dtype(), tensor.shape());
}

/// Each output needs a kernel that writes to the caller's memory, and that output's alone.
Graph with_own_outputs(Graph graph) {
  std::unordered_set<Tensor> taken;
  for (Output& output : graph.outputs) {
    if (output.tensor.kind() != TensorKind::Compute || !taken.insert(output.tensor).second) {
      output.tensor = copy_of(output.tensor);
    }
  }
  return graph;
}

}  // namespace

Graph fold_small_constants(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor original, Draft& draft) {
    if (!draft.body.defined() || !original.is_constant()) return Tensor();
    if (hinted(volume(loop_axes(original))) > kMostFoldedSteps) return Tensor();
    const Tensor formula = define_over(original.context(), draft.axes, draft.body, {});
    const auto is_stored = [](Tensor operand) { return operand.kind() == TensorKind::Constant; };
    if (!std::ranges::all_of(formula.operands(), is_stored)) return Tensor();
    return constant(original.context(), interpret::evaluate_constant(formula));
  });
}

Separated separate_weights(const Graph& graph) {
  std::unordered_map<Tensor, Tensor> constant_of;
  Separated result{.preparation = {.context = graph.context}};
  result.main = with_own_outputs(rewrite_graph(graph, [&](Tensor original, Draft&) {
    if (!original.is_constant()) return Tensor();
    const Tensor weight = stand_in_for(original);
    constant_of[weight] = original;
    return weight;
  }));

  for (Tensor weight : result.main.tensors()) {
    if (!constant_of.contains(weight)) continue;
    const Tensor value = constant_of.at(weight);
    const bool is_stored = value.kind() == TensorKind::Constant;
    result.main.weights.push_back(weight);
    result.stored.push_back(is_stored ? std::optional(value.data()) : std::nullopt);
    if (!is_stored) result.preparation.outputs.push_back({"weight", value, value.shape()});
  }

  std::vector<Tensor> sources;
  result.preparation =
      with_own_outputs(rewrite_graph(result.preparation, [&](Tensor original, Draft&) {
        if (original.kind() != TensorKind::Constant) return Tensor();
        result.sources.push_back(original.data());
        return sources.emplace_back(stand_in_for(original));
      }));
  result.preparation.inputs = std::move(sources);
  return result;
}

}  // namespace plait::optimize
