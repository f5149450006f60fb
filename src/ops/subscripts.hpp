// Subscripts that come from a tensor, made safe to read or write at.
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// From positions in `indices` to subscripts for an axis of `x`. Negative indices count from the
/// end, and one that is out of range fails the run.
Formula subscripts(Tensor indices, Tensor x, int axis);
/// Likewise for each component of the tuples along the last axis of `indices`, which subscript the
/// axes of `x` from `first_axis` on. Its argument is the position of a tuple.
std::function<Exprs(const Exprs&)> tuple_subscripts(Tensor indices, Tensor x, int first_axis);
/// Requires that `indices` has a position in `x` for each of its own, on every axis but one.
void require_within(Tensor indices, Tensor x, int except_axis);

/// The integers as i64s in [0, count), for numbers that never count from the end: any other fails
/// the run. `what` names one: "class".
Tensor checked_subscripts(Tensor integers, Expr count, std::string_view what);

/// The same value as a formula that reads nothing, or as one read of a constant; failing that, `e`.
Expr see_through(Expr e);

}  // namespace plait::ops
