// Functions of single elements, in terms of the IR's operations. Unless it says otherwise, each
// takes floats.
#pragma once

#include "ir/expr.hpp"

namespace plait::ops {

using ir::Expr;

/// `value`, in the type of `like`. A literal keeps the precision that arithmetic is done in.
inline Expr same_type(Expr like, Expr value) {
  return value.is_literal() ? literal(like.type(), value) : cast(like.type(), value);
}

double largest_finite(DType dtype);

/// Any number, converted: to a float by rounding to the nearest, to an integer by truncating. What
/// is out of range, infinities included, becomes the nearest finite value if `saturate`. If not, it
/// becomes an infinity, or NaN where there is none; integers wrap; and a float that does not
/// fit a narrow integer becomes 0, as in ml_dtypes.
Expr convert(DType dtype, Expr x, bool saturate);

enum class Rounding : uint8_t { Up, Down, Nearest };
/// Likewise, from a magnitude to the power of two that is an f8e8m0. Halves go up.
Expr to_power_of_two(Expr x, Rounding rounding, bool saturate);

/// These three take any numbers. The remainder has the divisor's sign, and the exponent may have
/// another type than the base.
Expr sign(Expr x);
Expr floor_mod(Expr a, Expr b);
Expr power(Expr base, Expr exponent);

/// A u64 whose high bits depend on every bit of these integers, and on their order.
Expr hash_of(const ir::Exprs& integers);

Expr log1p(Expr x);
Expr expm1(Expr x);
Expr tan(Expr x);
Expr atan(Expr x);
Expr asin(Expr x);
Expr acos(Expr x);
Expr sinh(Expr x);
Expr cosh(Expr x);
Expr asinh(Expr x);
Expr acosh(Expr x);
Expr atanh(Expr x);

Expr sigmoid(Expr x);
Expr hard_sigmoid(Expr x, double slope, double offset);
Expr softplus(Expr x);
Expr mish(Expr x);
Expr gelu(Expr x);
Expr gelu_tanh(Expr x);

}  // namespace plait::ops
