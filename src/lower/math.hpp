// The math functions as expressions, for scalars and vectors alike.
//
// Each treats NaN, the infinities and the zeros as C does. The bounds are in units in the last
// place (ulp) of the exact result. Some leave rare arguments to the C library, in the form
// `select(is_rare, f(x), usual)`, which the code generator calls only if some lane is rare.
#pragma once

#include "ir/expr.hpp"

namespace plait::lower {

// In f32, with or without fused multiply-add.

/// Within 2.5 ulp, down through the denormals. It is shorter for an argument of the form `-abs(y)`.
ir::Expr expand_exp(ir::Expr x);
/// Within 1.5 ulp.
ir::Expr expand_log(ir::Expr x);
/// Within 3.5 ulp, and never beyond 1.
ir::Expr expand_tanh(ir::Expr x);
/// Within 3.5 ulp, never beyond 1, and exactly 1 from 4 on.
ir::Expr expand_erf(ir::Expr x);
/// Within 1 ulp, however large x is.
ir::Expr expand_sin(ir::Expr x);
/// Within 1.1 ulp, likewise.
ir::Expr expand_cos(ir::Expr x);
/// Within 1 ulp.
ir::Expr expand_pow(ir::Expr x, ir::Expr y);

// The rest need fused multiply-add.

/// Exact, in f32 or f64. A quotient too large for the mantissa is rare.
ir::Expr expand_rem(ir::Expr x, ir::Expr y);

namespace f64 {

/// Within 1.1 ulp, down through the denormals.
ir::Expr expand_exp(ir::Expr x);
/// Within 1 ulp.
ir::Expr expand_log(ir::Expr x);
/// Within 1.5 ulp, and never beyond 1.
ir::Expr expand_tanh(ir::Expr x);
/// Within 1.5 ulp, never beyond 1, and exactly 1 from 6 on.
ir::Expr expand_erf(ir::Expr x);
/// Within 1 ulp below 2^40. Larger arguments are rare.
ir::Expr expand_sin(ir::Expr x);
/// Likewise.
ir::Expr expand_cos(ir::Expr x);

}  // namespace f64
}  // namespace plait::lower
