#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "interpret/interpret.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "optimize/folding_limits.hpp"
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
    const Operation* operation = operation_of(output.tensor);
    const bool has_kernel = operation != nullptr ? !operation->is_control()
                                                 : output.tensor.kind() == TensorKind::Compute;
    if (!has_kernel || !taken.insert(output.tensor).second) {
      output.tensor = copy_of(output.tensor);
    }
  }
  return graph;
}

/// A graph of constants, in the context of another.
Graph graph_of(const Graph& other, const Tensors& constants) {
  return {.context = other.context,
          .outputs = mapped(constants,
                            [](Tensor value) { return Output{"weight", value, value.shape()}; }),
          .scope = Graph::kNoFacts};
}

/// Puts an Input in place of every constant that is read, in bodies too.
class StandIns {
 public:
  Graph replace_in(const Graph& graph) {
    const auto replace = [&](Tensor original, Draft&) {
      if (!original.is_constant()) return Tensor();
      Tensor& stand_in = by_constant_[original];
      if (!stand_in.defined()) stand_in = stand_in_for(original);
      constants_[stand_in] = original;
      return stand_in;
    };
    Graph result = with_own_outputs(
        rewrite_graph(graph, replace, [&](const Graph& body) { return replace_in(body); }));
    result.weights =
        filtered(result.tensors(), [&](Tensor tensor) { return constants_.contains(tensor); });
    for (Tensor weight : result.weights) add_unique(used_, weight);
    return result;
  }

  const Tensors& used() const { return used_; }
  Tensor constant_of(Tensor stand_in) const { return constants_.at(stand_in); }

 private:
  std::unordered_map<Tensor, Tensor> by_constant_;
  std::unordered_map<Tensor, Tensor> constants_;
  Tensors used_;
};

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
  StandIns stand_ins;
  Separated result{.main = stand_ins.replace_in(graph)};
  result.main.weights = stand_ins.used();
  result.constants =
      mapped(result.main.weights, [&](Tensor weight) { return stand_ins.constant_of(weight); });
  require_foldable(graph_of(graph, filtered(result.constants, [](Tensor constant) {
                              return constant.kind() == TensorKind::Compute;
                            })));
  return result;
}

Preparation preparation_of(const Graph& graph, const Tensors& formulas) {
  Preparation result;
  Tensors inputs;
  result.graph =
      with_own_outputs(rewrite_graph(graph_of(graph, formulas), [&](Tensor original, Draft&) {
        if (original.kind() != TensorKind::Constant) return Tensor();
        result.sources.push_back(original.data());
        return inputs.emplace_back(stand_in_for(original));
      }));
  result.graph.inputs = std::move(inputs);
  return result;
}

}  // namespace plait::optimize
