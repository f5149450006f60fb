// The f32 operations that the engines lack, in terms of those that they have.
#pragma once

#include "ir/expr.hpp"

namespace plait::schedule::tile {

/// What remains on floats is Add, Sub, Mul, Min, Max, Pow, comparisons, Select, Cast, `1 / x`, and
/// Calls that name an activation function. No such function is called outside its valid range.
ir::Expr in_engine_operations(ir::Expr value);

}  // namespace plait::schedule::tile
