// Which formulas Trainium computes. Its engines do all arithmetic in f32, so they have the
// integers only as far as an f32 holds them; and its addresses move by fixed strides.
#pragma once

#include "ir/graph.hpp"

namespace plait::ir {

/// Whether tiles can have this type.
bool is_tile_type(DType dtype);

/// Whether an index is a sum of multiples of axes, with sizes for factors, and reads nothing.
bool is_affine(Expr index);
/// Whether a condition is made of comparisons of affine indices, all of which must hold.
bool is_affine_guard(Expr guard);

/// The i32 element that picks the row of a look-up, `table[..., index(rows[...]), ...]`. Undefined
/// for any other read.
Expr row_of_look_up(Expr read);
/// Whether one DMA transfer can make this read, for a range of each axis.
bool is_strided(Expr read);

/// Whether the engines can do this one operation, given its operands. For indices, ask their user.
bool is_on_chip(Expr e);
/// What in a Compute tensor's formula is beyond them, as a clause; empty if nothing is.
std::string why_on_host(Tensor tensor);
inline bool needs_host(Tensor tensor) { return !why_on_host(tensor).empty(); }

/// The axes that `e` depends on.
Exprs axes_in(Expr e);
/// Whether it is a sum of `a * b` in which the two depend on different axes.
bool is_product(Expr reduce);

}  // namespace plait::ir
