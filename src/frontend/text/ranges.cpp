#include "frontend/text/ranges.hpp"

#include <cmath>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::text {

using namespace ir;

namespace {

/// With larger numbers in it, a condition on sizes might itself overflow.
constexpr double kLargestLiteral = 0x1p28;

bool is_positive(Expr size) { return proves(size > 0); }

/// Indices that are not negative wherever the condition has the given value.
void collect_slacks(Expr condition, bool holds, Exprs& slacks, Exprs& seen) {
  constexpr size_t kMostSeen = 256;
  if (seen.size() > kMostSeen) return;
  seen.push_back(condition);
  const Op op = condition.op();
  if (op == Op::Not) return collect_slacks(condition.arg(0), !holds, slacks, seen);
  if (op == (holds ? Op::And : Op::Or)) {
    for (const Expr part : condition.args()) collect_slacks(part, holds, slacks, seen);
    return;
  }
  if ((op != Op::Lt && op != Op::Le && op != Op::Eq) || !condition.arg(0).type().is_index()) return;
  const Expr gap = condition.arg(1) - condition.arg(0);
  if (op != Op::Eq) {
    const Expr slack = op == Op::Lt ? gap - 1 : gap;
    slacks.push_back(holds ? slack : -slack - 1);
    return;
  }
  for (const Expr side : {gap, -gap}) {
    if (holds) slacks.push_back(side);
    if (!holds && proves(side >= 0)) slacks.push_back(side - 1);
  }
}

/// The algebra takes a remainder to be below its divisor, and a checked index below its extent.
/// Neither is so if that is 0.
bool has_sound_bounds(Expr index) {
  const Expr elements = volume(axes_in({index}));
  return std::ranges::all_of(subexpressions({index}), [&](Expr e) {
    if (e.op() != Op::FloorDiv && e.op() != Op::FloorMod && e.op() != Op::Checked) return true;
    const Expr bound = e.arg(1);
    return is_positive(bound) || (!bound.is_literal() && exact_quotient(elements, bound));
  });
}

/// The least and the greatest value, each of which is reached.
struct Extremes {
  Expr least;
  Expr greatest;
};

/// Each axis must appear once, so that the parts reach their extremes independently.
std::optional<Extremes> extremes_of(Expr e, Exprs& seen) {
  if (is_uniform(e)) return Extremes{e, e};
  if (is_var(e, VarKind::Axis)) {
    if (contains(seen, e)) return std::nullopt;
    seen.push_back(e);
    return Extremes{0, extent_of(e) - 1};
  }
  const Op op = e.op();
  const bool rises = op == Op::Add || op == Op::Min || op == Op::Max ||
                     (op == Op::FloorDiv && is_uniform(e.arg(1)) && is_positive(e.arg(1)));
  if (!rises && op != Op::Mul) return std::nullopt;
  if (op == Op::Mul && std::ranges::count(e.args(), false, is_uniform) > 1) return std::nullopt;
  Exprs least;
  Exprs greatest;
  for (const Expr arg : e.args()) {
    const auto part = extremes_of(arg, seen);
    if (!part) return std::nullopt;
    least.push_back(part->least);
    greatest.push_back(part->greatest);
  }
  const Expr a = with_args(e, least);
  const Expr b = with_args(e, greatest);
  if (rises) return Extremes{a, b};
  const Expr factor = product(filtered(e.args(), is_uniform));
  if (proves(factor >= 0)) return Extremes{a, b};
  return proves(factor <= 0) ? Extremes{b, a} : Extremes{min(a, b), max(a, b)};
}

bool has_large_literal(Expr index) {
  return std::ranges::any_of(subexpressions({index}), [](Expr e) {
    return std::ranges::any_of(e.args(), [](Expr arg) {
      return arg.is_literal() && std::abs(arg.real()) > kLargestLiteral;
    });
  });
}

}  // namespace

Exprs axes_in(const Exprs& exprs) {
  Exprs axes;
  for (const Expr e : exprs) {
    for (const Expr var : free_vars(e)) {
      if (is_var(var, VarKind::Axis)) add_unique(axes, var);
    }
  }
  std::ranges::sort(axes, precedes);
  return axes;
}

bool is_in_range(Expr index, Expr extent, Expr guard) {
  Exprs slacks{0};
  Exprs seen;
  collect_slacks(guard, true, slacks, seen);
  const auto is_not_negative = [&](Expr e) {
    return std::ranges::any_of(slacks, [&](Expr slack) { return proves(e - slack >= 0); });
  };
  return guard.is_false() ||
         (is_not_negative(index) && is_not_negative(extent - 1 - index) && has_sound_bounds(index));
}

Expr condition_for_range(Expr index, Expr extent) {
  if (has_large_literal(index)) return {};
  // `i % n` on an axis of size n.
  if (index.op() == Op::FloorMod && is_uniform(index.arg(1)) && proves(index.arg(1) >= 0) &&
      proves(index.arg(1) <= extent))
    return index.arg(1) > 0;
  Exprs seen;
  const auto extremes = extremes_of(index, seen);
  return extremes ? (0 <= extremes->least) & (extremes->greatest < extent) : Expr();
}

Expr is_empty(const Exprs& axes) {
  Expr empty = boolean(false);
  for (const Expr axis : axes) empty = empty | eq(extent_of(axis), 0);
  return empty;
}

}  // namespace plait::text
