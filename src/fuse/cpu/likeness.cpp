#include "fuse/cpu/likeness.hpp"

#include <algorithm>
#include <array>

#include "base/support.hpp"

namespace plait::fuse {

using namespace ir;

Form Likeness::form_of(const std::vector<Stage>& stages) {
  Form form{.tensors = mapped(stages, [](const Stage& stage) { return stage.tensor; })};
  for (const Stage& stage : stages) {
    form.key.push_back(kind_of(stage.tensor));
    form.key.push_back(stage.is_result ? 1 : 0);
    for (Tensor operand : stage.tensor.operands()) {
      add_unique(form.tensors, operand);
      form.key.push_back(position_of(form.tensors, operand));
    }
  }
  return form;
}

/// Tensors are of a kind if they have one shape, one method, and one formula over their lists of
/// operands.
int Likeness::kind_of(Tensor tensor) {
  if (const auto known = kinds_.find(tensor); known != kinds_.end()) return known->second;
  const Expr formula = redirect_reads(tensor.body(), [&](Tensor operand) {
    return stand_in(operand, position_of(tensor.operands(), operand));
  });
  const auto method_of = [](Tensor one) { return one.method() ? *one.method() : Method(); };
  Tensors& firsts = by_formula_[formula];
  const auto same = std::ranges::find_if(firsts, [&](Tensor first) {
    return first.shape() == tensor.shape() && method_of(first) == method_of(tensor);
  });
  return kinds_[tensor] = (same != firsts.end() ? *same : firsts.emplace_back(tensor)).id();
}

Tensor Likeness::stand_in(Tensor operand, int position) {
  std::vector<int64_t> key{position, static_cast<int64_t>(operand.dtype())};
  for (Expr size : operand.shape()) append(key, std::array<int64_t, 2>{size.id(), size.bits()});
  Tensor& made = stand_ins_[key];
  if (!made.defined()) made = input(operand.context(), "", operand.dtype(), operand.shape());
  return made;
}

}  // namespace plait::fuse
