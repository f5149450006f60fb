// Whether subscripts are in range: certainly, or by a condition on sizes, or only as a run shows.
#pragma once

#include "ir/graph.hpp"

namespace plait::text {

/// The free variables of the expressions that are axes, in order of creation.
ir::Exprs axes_in(const ir::Exprs& exprs);

/// Whether `index` is certain to be in [0, extent) wherever `guard` holds.
bool is_in_range(ir::Expr index, ir::Expr extent, ir::Expr guard);

/// A condition on sizes that holds just when `index` is in [0, extent) for all values of its axes,
/// if they have any. Undefined if the index is not of a form whose extremes are known.
ir::Expr condition_for_range(ir::Expr index, ir::Expr extent);

/// That the axes take no values together.
ir::Expr is_empty(const ir::Exprs& axes);

}  // namespace plait::text
