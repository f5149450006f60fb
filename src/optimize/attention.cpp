// Two of the three rules that make attention one pass over its scores:
// - a factor that does not depend on a sum's index moves out of the sum;
// - a softmax's element is NaN exactly when its denominator is, which is otherwise at least 1.
// The third, which merges the sums with the maximum, is in fuse/gpu/attention.cpp.
//
// The undivided sum can overflow where the model's does not. On a CPU it is a guarded shortcut: if
// it is finite, then neither that nor a NaN or an infinity among the values has come into it. A GPU
// keeps no scores for a plain form, so there the exponentials are scaled down until their total is
// at most 1.
//
// Where a mask hides a range of the keys, the CPU's fast form also leaves out their terms. Those
// are 0 unless a value is not finite, and so its test covers the values that it may not read.
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/contraction.hpp"
#include "ir/product.hpp"
#include "ir/ranges.hpp"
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

/// Whether some row is denied the key by `bound`, where the rows are the axes that share `value`.
Expr hides_from_some(Expr bound, Expr value, const Exprs& axes) {
  for (const Expr axis : axes) {
    if (depends_on(value, axis) || !depends_on(bound, axis)) continue;
    const auto line = linear_in(slack_of(bound), axis);
    if (!line || !line->stride.is_literal()) return boolean(true);
    bound = substitute(bound, {{axis, line->stride.bits() > 0 ? Expr(0) : extent_of(axis) - 1}});
    if (bound.is_literal()) break;
  }
  return !bound;
}

/// A softmax that is computed only for the keys within some bounds.
struct Ranged {
  /// Its power is 0 elsewhere, and so is the total of a row that has no key.
  Weight weight;
  /// The power, for a formula that must not need it elsewhere.
  Expr guarded_power;
  /// Finite if the values that some row skips are.
  Expr skipped;
};

std::optional<Ranged> within_bounds(const Draft& draft, const Weight& weight, Expr value,
                                    Expr key) {
  constexpr int64_t kFewestKeys = 128;
  const Power power = match_power(weight.power, key).value();
  const Exprs bounds = bounds_on(power.score, key, lowest(power.score.dtype()));
  if (bounds.empty() || proves(extent_of(key) < kFewestKeys)) return std::nullopt;

  const Expr zero = literal(weight.power.type(), 0);
  const Expr no_value = literal(value.type(), 0);
  if (reads_map(value) && moved_element(tensor_of(value)).defined()) value = expand_read(value);
  Ranged ranged{.weight = weight, .skipped = no_value};
  Expr is_seen = boolean(true);
  for (const Expr bound : bounds) {
    is_seen = is_seen & bound;
    if (contains(bounds_on(value, key, no_value), bound)) continue;
    const Expr term = select(hides_from_some(bound, value, draft.axes), abs(value), no_value);
    ranged.skipped = ranged.skipped + stored(draft, sum_over(*key.context(), {key}, term));
  }
  const Expr read = stored(draft, select(is_seen, exp(power.score - power.top), zero), {key});
  ranged.weight.power = read;
  ranged.weight.total = stored(draft, sum_over(*key.context(), {key}, read));
  ranged.guarded_power = ir::read(tensor_of(read), indices_of(read), is_seen, zero);
  return ranged;
}

void divide_last(Draft& draft, bool is_guarded) {
  const auto product = as_product(draft.body);
  if (!product || product->depth.size() != 1) return;
  Reduction sum = reduction_of(draft.body);
  const Type type = sum.values[0].type();
  const Expr key = product->depth[0];
  Context& context = *key.context();
  for (const auto& [factor, value] : product->either_way()) {
    auto weight = match_weight(factor, key);
    if (!weight) continue;
    const auto ranged = is_guarded ? within_bounds(draft, *weight, value, key) : std::nullopt;
    if (ranged) weight = ranged->weight;
    const Expr headroom =
        is_guarded ? literal(weight->power.type(), 1) : headroom_for(*weight, extent_of(key));
    Expr power = weight->rounding.applied_to(weight->power * headroom);
    if (power != weight->power) power = stored(draft, power, {key});
    sum.values = {power * value};
    const Tensor sums =
        define_over(context, draft.axes, reduce(sum), {.origins = draft.label.origins});
    if (ranged) sums.method() = std::make_shared<Method>(Method{.may_skip_zeros = true});
    const Expr unscaled = sums(draft.axes);
    const Expr total = cast(type, weight->total);
    const Expr counts = weight->drops_nan ? total > 0.0 : extent_of(key) > 0;
    draft.body = select(counts, unscaled / cast(type, weight->total * headroom), literal(type, 0));
    if (!is_guarded) return;
    const Expr is_nan_anyway = weight->drops_nan ? boolean(false) : is_nan(total);
    if (ranged) weight->power = ranged->guarded_power;
    sum.values = {formula_of(*weight) * value};
    const Expr size = ranged ? abs(unscaled) + ranged->skipped : abs(unscaled);
    draft.body = guarded({.test = (size < highest(type.element)) | is_nan_anyway,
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
