// Functions of single elements, in terms of the IR's operations. Unless it says otherwise, each
// takes floats.
#pragma once

#include "ir/expr.hpp"

namespace plait::ops {

using ir::Expr;

/// `value`, in the type of `like`.
inline Expr same_type(Expr like, Expr value) { return cast(like.type(), value); }

/// These three take any numbers. The remainder has the divisor's sign, and the exponent may have
/// another type than the base.
Expr sign(Expr x);
Expr floor_mod(Expr a, Expr b);
Expr power(Expr base, Expr exponent);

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
Expr gelu(Expr x);
Expr gelu_tanh(Expr x);

}  // namespace plait::ops
