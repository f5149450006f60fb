#include "fuse/cpu/absorb.hpp"

#include "base/support.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// Scalar operations that take about as long as a store and a load, beyond the caches.
constexpr int kMostCost = 16;

bool takes_one_at_a_time(const Kernel& kernel, Tensor operand) {
  const Operation* operation = kernel.operation();
  // An absorbed formula may read it anywhere, and more than once.
  const auto is_read_by = [&](const Stage& stage) {
    return !stage.is_result && contains(stage.tensor.operands(), operand);
  };
  if (operation == nullptr || std::ranges::any_of(kernel.stages, is_read_by)) return false;
  if (const auto* scan = operation->as<Scan>()) return scan->lines.inner == Expr(1);
  const auto* scatter = operation->as<Scatter>();
  return scatter != nullptr && scatter->width == Expr(1) && kernel.operands[0] != operand;
}

bool reads(const Kernel& kernel, Tensor tensor) {
  return contains(kernel.operands, tensor) ||
         std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
           return stage.tensor.kind() == TensorKind::Compute &&
                  contains(stage.tensor.operands(), tensor);
         });
}

/// Maps of one vector's length, each of which reads the earlier ones only at its own position.
bool is_cheap_chain(const Kernel& kernel) {
  const Tensor root = kernel.root();
  if (kernel.operation() != nullptr || root.rank() != 1) return false;
  int cost = 0;
  for (const Stage& stage : kernel.stages) {
    const Tensor tensor = stage.tensor;
    if (is_reduction(tensor) || shortcut_of(tensor.body()) || tensor.shape() != root.shape() ||
        stage.is_result != (tensor == root))
      return false;
    for (const Expr read : reads_in(tensor.body())) {
      const bool is_own =
          std::ranges::find(kernel.stages, tensor_of(read), &Stage::tensor) != kernel.stages.end();
      if (is_own && read != tensor_of(read)(tensor.axes())) return false;
    }
    cost += cost_of(tensor.body());
  }
  return cost <= kMostCost;
}

/// Whether the caller may have it update one of the graph's inputs where that lies.
bool may_be_in_place(const Operation* operation, const Graph& graph) {
  const auto* scatter = operation != nullptr ? operation->as<Scatter>() : nullptr;
  if (scatter == nullptr) return false;
  const Tensor base = operation->operands[0];
  return scatter->kept.defined() || contains(graph.inputs, base) ||
         may_be_in_place(operation_of(base), graph);
}

/// Whether moving `kernel` to `reader` would have it read what a scatter may by then have updated.
bool would_read_too_late(const Kernel& kernel, const Kernel& reader) {
  const Tensors operands = kernel.reads();
  return std::any_of(&kernel + 1, &reader + 1, [&](const Kernel& later) {
    const Operation* operation = later.operation();
    return operation != nullptr && operation->as<Scatter>() != nullptr &&
           contains(operands, operation->operands[0]);
  });
}

bool has_checks(const Stage& stage) {
  return std::ranges::any_of(subexpressions({stage.tensor.body()}),
                             [](Expr e) { return e.op() == Op::Checked; });
}

}  // namespace

Plan absorb_operands(Plan plan) {
  std::vector<Kernel>& kernels = plan.kernels;
  for (size_t position = kernels.size(); position-- > 0;) {
    if (!is_cheap_chain(kernels[position])) continue;
    const Tensor operand = kernels[position].root();
    if (std::ranges::find(plan.graph.outputs, operand, &Output::tensor) != plan.graph.outputs.end())
      continue;
    std::vector<Kernel*> readers;
    for (Kernel& kernel : std::span(kernels).subspan(position + 1)) {
      if (reads(kernel, operand)) readers.push_back(&kernel);
    }
    // An index that fails its check counts as 0, which must not reach the caller's own state.
    const bool may_fail = std::ranges::any_of(kernels[position].stages, has_checks);
    const auto absorbs = [&](const Kernel* reader) {
      return takes_one_at_a_time(*reader, operand) &&
             !would_read_too_late(kernels[position], *reader) &&
             !(may_fail && may_be_in_place(reader->operation(), plan.graph));
    };
    if (!std::ranges::all_of(readers, absorbs)) continue;

    std::vector<Stage> stages = kernels[position].stages;
    for (Stage& stage : stages) stage = {stage.tensor};
    for (Kernel* reader : readers) {
      reader->stages.insert(reader->stages.begin(), stages.begin(), stages.end());
      append(reader->refusals, kernels[position].refusals);
    }
    kernels.erase(kernels.begin() + static_cast<std::ptrdiff_t>(position));
  }
  return plan;
}

}  // namespace plait::fuse
