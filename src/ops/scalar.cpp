#include "ops/scalar.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "base/narrow.hpp"
#include "ir/graph.hpp"

namespace plait::ops {
namespace {

/// The rounding error of repeated multiplication grows with the exponent.
constexpr double kMaxUnrolledExponent = 8;
/// Beyond this, x * x + 1 is x * x in any float type.
constexpr double kLarge = 1e9;

Expr repeated_product(Expr base, int count) {
  if (count == 0) return same_type(base, 1);
  if (count == 1) return base;
  const Expr root = repeated_product(base, count / 2);
  return count % 2 == 0 ? root * root : root * root * base;
}

/// A power may overflow, or lose digits among the denormals, where its reciprocal does neither. So
/// it is scaled by a power of two, half way.
Expr reciprocal_power(Expr base, int count) {
  if (count == 1) return 1.0 / base;
  const Expr scale = select(abs(base) > 1, same_type(base, 0x1p-64), same_type(base, 0x1p64));
  const int half = count / 2;
  return scale / (repeated_product(base, half) * scale * repeated_product(base, count - half));
}

/// As C's pow has it, which differs from the square root at -0 and at minus infinity.
Expr half_power(Expr base) {
  return select(eq(base, ir::lowest(base.dtype())), ir::highest(base.dtype()), abs(sqrt(base)));
}

/// Wraps, as products do. A negative exponent gives the quotient, rounded towards zero.
Expr integer_power(Expr base, Expr exponent) {
  // The squares of a size would be index arithmetic if they were i64s, and that must not wrap.
  const auto bits_of = [](Expr x) {
    return cast(size_of(x.dtype()) > 4 ? DType::U64 : DType::U32, x);
  };
  const Expr count = bits_of(exponent);
  Expr square = bits_of(base);
  Expr result = same_type(square, 1);
  for (int bit = 0; bit < bit_width(exponent.dtype()); ++bit) {
    result = select(eq((count >> bit) & 1, 0), result, result * square);
    square = square * square;
  }
  return select((exponent < 0) & (abs(base) > 1), same_type(base, 0), cast(base.type(), result));
}

/// A zero or a NaN is kept as it is.
Expr with_sign_of(Expr x, Expr magnitude) {
  return select(x < 0, -magnitude, select(x > 0, magnitude, x));
}

/// `x` as an f32 if its type has no other values, and otherwise as an f64.
Expr as_real(Expr x) {
  return cast(x.dtype() == DType::F32 || size_of(x.dtype()) < 4 ? DType::F32 : DType::F64, x);
}

Expr saturated_integer(DType dtype, Expr x) {
  if (x.type().is_float()) return cast(dtype, x);
  const Expr low = ir::lowest(dtype);
  const Expr high = ir::highest(dtype);
  if (ir::lowest(x.dtype()).real() < low.real()) x = max(x, same_type(x, low));
  if (ir::highest(x.dtype()).real() > high.real()) x = min(x, same_type(x, high));
  return cast(dtype, x);
}

}  // namespace

double largest_finite(DType dtype) {
  if (dtype == DType::F32) return std::numeric_limits<float>::max();
  if (dtype == DType::F64) return std::numeric_limits<double>::max();
  return decode(dtype, format_of(dtype).largest());
}

Expr convert(DType dtype, Expr x, bool saturate) {
  if (x.dtype() == dtype || dtype == DType::Bool) return cast(dtype, x);
  if (dtype == DType::F8E8M0) return to_power_of_two(x, Rounding::Nearest, saturate);
  if (is_integer(dtype)) {
    if (saturate) return saturated_integer(dtype, x);
    if (!is_narrow(dtype) || !x.type().is_float()) return cast(dtype, x);
    const Expr whole = cast(DType::I32, x);
    const Expr fits = (whole >= ir::lowest(dtype).bits()) & (whole <= ir::highest(dtype).bits());
    return cast(dtype, select(fits, whole, 0));
  }
  if (!saturate) return cast(dtype, is_narrow(dtype) ? as_real(x) : x);
  const double limit = largest_finite(dtype);
  return cast(dtype, clamp(as_real(x), -limit, limit));
}

Expr to_power_of_two(Expr x, Rounding rounding, bool saturate) {
  constexpr int64_t kMantissa = (int64_t{1} << (std::numeric_limits<double>::digits - 1)) - 1;
  const double largest = largest_finite(DType::F8E8M0);
  const Expr size = abs(cast(DType::F64, x));
  const Expr bounded = clamp(size, 1 / largest, largest);
  const int64_t carry = rounding == Rounding::Up     ? kMantissa
                        : rounding == Rounding::Down ? 0
                                                     : kMantissa / 2 + 1;
  const Expr power = bitcast(DType::F64, (bitcast(DType::U64, bounded) + carry) & ~kMantissa);
  const Expr is_valid = eq(size, saturate ? size : bounded);
  return cast(DType::F8E8M0, select(is_valid, power, std::numeric_limits<double>::quiet_NaN()));
}

Expr sign(Expr x) {
  const Expr rest =
      x.type().is_float() || is_signed(x.dtype()) ? select(x < 0, same_type(x, -1), x) : x;
  return select(x > 0, same_type(x, 1), rest);
}

Expr floor_mod(Expr a, Expr b) {
  const Expr rest = a % b;
  const Expr moved = select(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest);
  if (!a.type().is_float()) return moved;
  return select(eq(rest, 0), with_sign_of(b, same_type(a, 0)), moved);
}

Expr power(Expr base, Expr exponent) {
  const bool is_real = base.type().is_float();
  if (exponent.is_literal()) {
    const double value = exponent.real();
    if (value == std::trunc(value) && std::abs(value) <= kMaxUnrolledExponent) {
      const auto count = static_cast<int>(std::abs(value));
      if (value >= 0) return repeated_product(base, count);
      if (is_real) return reciprocal_power(base, count);
    }
    if (is_real && value == 0.5) return half_power(base);
    if (is_real && value == -0.5) return 1.0 / half_power(base);
  }
  if (base.type() == exponent.type() && is_real) return pow(base, exponent);
  if (!is_real && !exponent.type().is_float()) return integer_power(base, exponent);
  if (is_real && exponent.is_literal() && same_type(base, exponent).real() == exponent.real()) {
    return pow(base, same_type(base, exponent));
  }
  return same_type(base, pow(cast(DType::F64, base), cast(DType::F64, exponent)));
}

Expr hash_of(const ir::Exprs& integers) {
  const Expr golden = ir::literal_from_bits(DType::U64, std::bit_cast<int64_t>(0x9e3779b97f4a7c15));
  Expr hash = ir::literal(DType::U64, 0);
  for (const Expr integer : integers) {
    hash = hash + cast(DType::U64, integer);
    hash = (hash ^ (hash >> 32)) * golden;
  }
  return hash;
}

Expr log1p(Expr x) {
  // The quotient undoes the rounding of the sum.
  const Expr sum = 1.0 + x;
  const Expr kept = sum - 1.0;
  return select(eq(kept, 0), x, select(x > 1, log(sum), log(sum) * (x / kept)));
}

Expr expm1(Expr x) {
  const Expr half = tanh(x * 0.5);
  return select(abs(x) < 1, 2.0 * half / (1.0 - half), exp(x) - 1.0);
}

Expr tan(Expr x) { return sin(x) / cos(x); }

Expr atan(Expr x) {
  // Reflecting, then turning by pi / 4, brings the argument within tan(pi / 8), where each term of
  // the series gains 2.5 bits.
  const Expr size = abs(x);
  const Expr is_steep = size > 1 + std::numbers::sqrt2;
  const Expr is_middle = size > std::numbers::sqrt2 - 1;
  const Expr t =
      select(is_steep, -1.0 / size, select(is_middle, (size - 1.0) / (size + 1.0), size));
  const Expr turn = select(is_steep, same_type(x, std::numbers::pi / 2),
                           select(is_middle, same_type(x, std::numbers::pi / 4), same_type(x, 0)));
  const int terms = x.dtype() == DType::F64 ? 20 : 9;
  Expr series = same_type(x, 1.0 / (2 * terms - 1));
  for (int term = terms - 1; term > 0; --term) series = 1.0 / (2 * term - 1) - t * t * series;
  return with_sign_of(x, turn + t * series);
}

Expr asin(Expr x) { return atan(x / sqrt((1.0 - x) * (1.0 + x))); }

Expr acos(Expr x) { return 2.0 * atan(sqrt((1.0 - x) / (1.0 + x))); }

Expr sinh(Expr x) {
  const Expr half = tanh(x * 0.5);
  return select(abs(x) < 1, 2.0 * half / (1.0 - half * half), tanh(x) * cosh(x));
}

Expr cosh(Expr x) {
  // exp(x) itself overflows before the result does.
  const Expr root = exp(abs(x) * 0.5);
  return 0.5 * root * root + 0.5 / root / root;
}

Expr asinh(Expr x) {
  const Expr size = abs(x);
  const Expr near = log1p(size + size * size / (1.0 + sqrt(size * size + 1.0)));
  return with_sign_of(x, select(size > kLarge, log(size) + std::numbers::ln2, near));
}

Expr acosh(Expr x) {
  const Expr excess = x - 1.0;
  return select(x > kLarge, log(x) + std::numbers::ln2,
                log1p(excess + sqrt(excess) * sqrt(x + 1.0)));
}

Expr atanh(Expr x) { return with_sign_of(x, 0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x)))); }

Expr sigmoid(Expr x) {
  // exp(-x) itself overflows while the result is still a denormal.
  const Expr e = exp(-abs(x));
  return select(x < 0.0, e, 1.0) / (1.0 + e);
}

Expr hard_sigmoid(Expr x, double slope, double offset) {
  return clamp(x * slope + offset, 0.0, 1.0);
}

Expr softplus(Expr x) { return max(x, 0.0) + log1p(exp(-abs(x))); }

// tanh(softplus x) = e (e + 2) / (e (e + 2) + 2), where e = e^x, which is 1 in any type from 20 on.
// Half of e goes with each factor, so that neither underflows before their product does.
Expr mish(Expr x) {
  const Expr root = exp(x * 0.5);
  const Expr e = root * root;
  const Expr rest = root * (e + 2.0) / (e * (e + 2.0) + 2.0);
  return select(x < 20.0, x * root * rest, x);
}

Expr gelu(Expr x) { return 0.5 * x * (1.0 + erf(x * (1 / std::numbers::sqrt2))); }

Expr gelu_tanh(Expr x) {
  const double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  // (1 + tanh z) / 2 is sigmoid 2z, which does not cancel where z is negative.
  return x * sigmoid(2 * scale * (x + 0.044715 * x * x * x));
}

}  // namespace plait::ops
