// Ranges on reductions: the part of an axis outside which a term changes nothing. A causal mask,
// the used rows of a cache and a window that overhangs its input all give one. It is found from the
// term's own formula, so a schedule that ignores it is only slower.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace plait::ir {

/// `[begin, end)`, which may be empty and may reach beyond its axis.
struct Interval {
  Expr begin;
  Expr end;

  bool operator==(const Interval&) const = default;
};

/// An inequality on indices, as a quantity that is negative just where it fails. Otherwise
/// undefined.
Expr slack_of(Expr condition);

/// Inequalities that are linear in `axis`, of which each makes `e` equal to `rest` where it fails.
Exprs bounds_on(Expr e, Expr axis, Expr rest);

/// Where they all hold. Nothing if there are none.
std::optional<Interval> interval_of(const Exprs& bounds, Expr axis);

/// The range of one of the axes that a tensor reduces over, in terms of the tensor's own.
std::optional<Interval> range_of_terms(Tensor reduction, Expr axis);

}  // namespace plait::ir
