// Two of the three rules that make attention one pass over its scores:
// - a factor that does not depend on a sum's index moves out of the sum;
// - a softmax's element is NaN exactly when its denominator is, which is otherwise at least 1.
// The third, which merges the sums with the maximum, is in fuse/gpu/attention.cpp.
//
// The undivided sum can overflow where the model's does not. On a CPU it is a guarded shortcut: if
// it is finite, then neither that nor a NaN or an infinity among the values has come into it. A GPU
// keeps no scores for a plain form, so there the exponentials are scaled down until their total is
// at most 1.
#include "base/support.hpp"
#include "ir/product.hpp"
#include "ir/shortcut.hpp"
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

/// The weight, in terms of tensors that the fast form needs too.
Expr formula_of(const Weight& weight) {
  const Expr quotient = weight.rounding.applied_to(weight.power / weight.total);
  if (!weight.drops_nan) return quotient;
  return select(eq(quotient, quotient), quotient, literal(quotient.type(), 0));
}

/// A power of two that is at most 1 / keys; or 1 for f16, whose sums cannot overflow an f32.
Expr headroom_for(const Weight& weight, Expr keys) {
  const Type type = weight.power.type();
  if (contains(weight.rounding.casts, Type(DType::F16))) return literal(type, 1);
  constexpr uint32_t kExponent = 0x7f80'0000;
  const Expr share = 1.0 / cast(DType::F32, max(keys, 1));
  return cast(type, bitcast(DType::F32, bitcast(DType::U32, share) & kExponent));
}

void divide_last(Draft& draft, bool is_guarded) {
  const auto product = as_product(draft.body);
  if (!product || product->depth.size() != 1) return;
  Reduction sum = reduction_of(draft.body);
  const Expr term = sum.values[0];
  const Expr key = product->depth[0];
  Context& context = *key.context();
  for (const auto& [factor, value] : product->either_way()) {
    const auto weight = match_weight(factor, key);
    if (!weight) continue;
    const Label label{.origins = draft.label.origins};
    const Expr headroom =
        is_guarded ? literal(weight->power.type(), 1) : headroom_for(*weight, extent_of(key));
    Expr power = weight->rounding.applied_to(weight->power * headroom);
    if (power != weight->power) {
      Exprs axes = filtered(draft.axes, [&](Expr axis) { return depends_on(power, axis); });
      axes.push_back(key);
      power = define_over(context, axes, power, label)(axes);
    }
    sum.values = {power * value};
    const Expr unscaled = define_over(context, draft.axes, reduce(sum), label)(draft.axes);
    const Expr total = cast(term.type(), weight->total);
    const Expr counts =
        (extent_of(key) > 0) & (weight->drops_nan ? eq(total, total) : boolean(true));
    draft.body = select(counts, unscaled / cast(term.type(), weight->total * headroom),
                        literal(term.type(), 0));
    if (!is_guarded) return;
    const Expr is_nan_anyway = weight->drops_nan ? boolean(false) : is_nan(total);
    sum.values = {formula_of(*weight) * value};
    draft.body = guarded({.test = (abs(unscaled) < highest(term.dtype())) | is_nan_anyway,
                          .fast = draft.body,
                          .plain = reduce(sum)});
    return;
  }
}

}  // namespace

Graph divide_after_sums(const Graph& graph, const target::Policy& policy, Overflow overflow) {
  if (policy.exact) return graph;
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (draft.body.defined() && !original.is_constant())
      divide_last(draft, overflow == Overflow::Tested);
    return Tensor();
  });
}

}  // namespace plait::optimize
