// What the math functions of both widths are built from.
#pragma once

#include <initializer_list>
#include <iterator>
#include <limits>

#include "ir/expr.hpp"

namespace plait::lower {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Adding one of these rounds a small number to an integer n, and leaves in the low bits of the sum
// the exponent field of 2^n.
inline constexpr double kRounderF32 = 0x1.8p23 + 127;
inline constexpr double kRounderF64 = 0x1.8p52 + 1023;

/// A float's representation, as an unsigned integer.
inline ir::Expr bits_of(ir::Expr x) {
  return bitcast(x.dtype() == DType::F32 ? DType::U32 : DType::U64, x);
}

inline ir::Expr power_of_two(ir::Expr rounded) {
  return bitcast(rounded.dtype(), bits_of(rounded) << (rounded.dtype() == DType::F32 ? 23 : 52));
}

/// `value`, negated if the sign bit of `x` is set.
inline ir::Expr times_sign(ir::Expr value, ir::Expr x) {
  const ir::Expr sign = bits_of(x) & bits_of(ir::literal(x.dtype(), -0.0));
  return bitcast(x.dtype(), bits_of(value) ^ sign);
}

/// The constant term comes first.
inline ir::Expr polynomial(ir::Expr x, std::initializer_list<double> coefficients) {
  auto coefficient = std::rbegin(coefficients);
  ir::Expr sum = ir::literal(x.dtype(), *coefficient);
  while (++coefficient != std::rend(coefficients)) sum = fma(sum, x, *coefficient);
  return sum;
}

}  // namespace plait::lower
