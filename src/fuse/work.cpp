#include "fuse/work.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

Expr bytes_of(Tensor tensor, Expr elements) { return elements * size_of(tensor.dtype()); }

/// A formula that chooses by its indices does only one of its pieces at each point.
int arithmetic_in(Expr e) {
  if (e.op() == Op::Select && !e.arg(0).node().reads)
    return std::max(arithmetic_in(e.arg(1)), arithmetic_in(e.arg(2)));
  return cost_of(e) - static_cast<int>(reads_in(e).size()) * info(Op::Read).cost;
}

Expr operations_of(Tensor tensor) {
  if (tensor.kind() != TensorKind::Compute) return product(tensor.shape());
  const Expr points = volume(loop_axes(tensor));
  if (const auto c = as_packed(tensor)) return 2 * points / c->terms_per_lane();
  if (!is_reduction(tensor)) return points * arithmetic_in(usual_form(tensor.body()));
  int per_step = 0;
  for (Expr value : reduction_of(tensor.body()).values) per_step += arithmetic_in(value) + 1;
  return points * per_step;
}

Tensors usual_operands(Tensor tensor) {
  if (tensor.kind() != TensorKind::Compute) return tensor.operands();
  return mapped(reads_in(usual_form(tensor.body())), tensor_of);
}

/// A formula that looks rows up in a table touches no more of it than it has points.
Expr elements_read(Tensor operand, const Kernel& kernel) {
  const Expr all = product(operand.shape());
  if (kernel.operation() != nullptr) return all;
  Expr most = 0;
  for (const Stage& stage : kernel.stages) {
    if (contains(stage.tensor.operands(), operand))
      most = max(most, volume(loop_axes(stage.tensor)));
  }
  return min(all, most);
}

}  // namespace

Work work_of(const Kernel& kernel) {
  Work work;
  Tensors seen = mapped(kernel.stages, [](const Stage& stage) { return stage.tensor; });
  for (const Stage& stage : kernel.stages) {
    work.operations = work.operations + operations_of(stage.tensor);
    if (stage.is_result)
      work.bytes = work.bytes + bytes_of(stage.tensor, product(stage.tensor.shape()));
    for (Tensor operand : usual_operands(stage.tensor)) {
      if (contains(seen, operand)) continue;
      seen.push_back(operand);
      work.bytes = work.bytes + bytes_of(operand, elements_read(operand, kernel));
    }
  }
  return work;
}

}  // namespace plait::fuse
