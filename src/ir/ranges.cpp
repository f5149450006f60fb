#include "ir/ranges.hpp"

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/contraction.hpp"
#include "ir/softmax.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

/// Masks are a few formulas away from their readers, and this keeps the search short.
constexpr int kDeepest = 3;

/// With the formulas in place of those reads along `axis` that may hide a condition.
Expr unmasked(Expr e, Expr axis, int depth) {
  if (depth == 0) return e;
  return rewrite(e, [&](Expr part) {
    if (!reads_map(part) || !depends_on(part, axis)) return part;
    const Op op = tensor_of(part).body().op();
    const bool may_hide =
        part.type().is_bool() || op == Op::Select || op == Op::Read || op == Op::Cast;
    return may_hide ? unmasked(expand_read(part), axis, depth - 1) : part;
  });
}

/// How a condition's slack changes along an axis; 0 if that is not a literal.
int64_t slope_of(Expr condition, Expr axis) {
  const Expr slack = slack_of(condition);
  const auto line = slack.defined() ? linear_in(slack, axis) : std::nullopt;
  return line ? line->stride.integer().value_or(0) : 0;
}

}  // namespace

Expr slack_of(Expr condition) {
  const Op op = condition.op();
  if ((op != Op::Lt && op != Op::Le) || !condition.arg(0).type().is_index()) return {};
  return condition.arg(1) - condition.arg(0) - (op == Op::Lt ? 1 : 0);
}

Exprs bounds_on(Expr e, Expr axis, Expr rest) {
  e = unmasked(e, axis, kDeepest);
  Exprs bounds;
  for (const Expr condition : subexpressions({e})) {
    if (slope_of(condition, axis) == 0 || !find_all(condition, Op::Checked).empty()) continue;
    for (const bool value : {false, true}) {
      if (substitute(e, {{condition, boolean(value)}}) == rest)
        bounds.push_back(value ? !condition : condition);
    }
  }
  return filtered(bounds, [&](Expr bound) { return slope_of(bound, axis) != 0; });
}

std::optional<Interval> interval_of(const Exprs& bounds, Expr axis) {
  if (bounds.empty()) return std::nullopt;
  Interval interval{0, extent_of(axis)};
  for (const Expr bound : bounds) {
    const auto [stride, offset] = linear_in(slack_of(bound), axis).value();
    if (stride.bits() > 0) {
      interval.begin = max(interval.begin, ceil_div(-offset, stride));
    } else {
      interval.end = min(interval.end, offset / -stride + 1);
    }
  }
  return interval;
}

std::optional<Interval> range_of_terms(Tensor reduction, Expr axis) {
  const Reduction fold = reduction_of(reduction.body());
  if (!fold.simple_op()) return std::nullopt;
  Exprs deciding = fold.values;
  const auto product = as_product(fold);
  if (product && reduction.method() && reduction.method()->may_skip_zeros)
    deciding = {product->a, product->b};
  Exprs bounds;
  for (const Expr e : deciding) append(bounds, bounds_on(e, axis, fold.identity[0]));
  const Exprs others = filtered(fold.axes, [&](Expr other) { return other != axis; });
  std::erase_if(bounds, [&](Expr bound) { return depends_on_any(bound, others); });
  return interval_of(bounds, axis);
}

}  // namespace plait::ir
