// Two of the three rules that make attention one pass over its scores:
// - a factor that does not depend on a sum's index moves out of the sum;
// - a softmax's element is NaN exactly when its denominator is, which is otherwise at least 1.
// The third, which merges the sums with the maximum, is in fuse/gpu/attention.cpp.
#include "base/support.hpp"
#include "ir/softmax.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// `power / total`, perhaps rounded, and perhaps with 0 in place of NaN.
struct Weight {
  Expr power;
  Expr total;
  Uncast rounding;
  bool drops_nan = false;
};

/// The formula behind `e` and any casts of it, which are added to `rounding`.
Expr peeled(Expr e, Uncast& rounding) {
  const Uncast outer = under_casts(e);
  rounding.casts.insert(rounding.casts.begin(), outer.casts.begin(), outer.casts.end());
  return reads_map(outer.value) ? expand_read(outer.value) : outer.value;
}

std::optional<Weight> match_weight(Expr e, Expr key) {
  Weight weight;
  e = peeled(e, weight.rounding);
  if (e.op() == Op::Select) {
    const Expr kept = e.arg(1);
    if (e.arg(0) != eq(kept, kept) || e.arg(2) != literal(e.type(), 0)) return std::nullopt;
    weight.drops_nan = true;
    e = peeled(kept, weight.rounding);
  }
  if (e.op() != Op::Div) return std::nullopt;
  weight.power = e.arg(0);
  weight.total = e.arg(1);
  const bool is_softmax =
      match_power(weight.power, key) && is_fold_of(weight.total, Op::Add, weight.power, key);
  return is_softmax ? std::optional(weight) : std::nullopt;
}

void divide_last(Draft& draft) {
  Reduction sum = reduction_of(draft.body);
  const Expr term = sum.values[0];
  if (sum.simple_op() != Op::Add || sum.axes.size() != 1 || term.op() != Op::Mul) return;
  const Expr key = sum.axes[0];
  Context& context = *key.context();
  for (int side : {0, 1}) {
    const auto weight = match_weight(term.arg(side), key);
    if (!weight) continue;
    const Label label{.origins = draft.label.origins};
    Expr power = weight->rounding.applied_to(weight->power);
    if (power != weight->power) {
      Exprs axes = filtered(draft.axes, [&](Expr axis) { return depends_on(power, axis); });
      axes.push_back(key);
      power = define_over(context, axes, power, label)(axes);
    }
    sum.values = {power * term.arg(1 - side)};
    const Expr unscaled = define_over(context, draft.axes, reduce(sum), label)(draft.axes);
    const Expr total = cast(term.type(), weight->total);
    const Expr counts =
        (extent_of(key) > 0) & (weight->drops_nan ? eq(total, total) : boolean(true));
    draft.body = select(counts, unscaled / total, literal(term.type(), 0));
    return;
  }
}

}  // namespace

Graph divide_after_sums(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor, Draft& draft) {
    if (draft.body.defined() && draft.body.op() == Op::Reduce) divide_last(draft);
    return Tensor();
  });
}

}  // namespace plait::optimize
