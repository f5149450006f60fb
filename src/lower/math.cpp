// Each function reduces its argument to a short interval, and evaluates a polynomial there. The
// coefficients are minimax fits (Lawson's iteration) of the error in the final result, rounded to
// their type one at a time, with the rest fitted again after each.
#include "lower/math.hpp"

#include <cmath>
#include <numbers>

#include "lower/math_parts.hpp"

namespace plait::lower {
namespace {

using ir::Expr;

/// `scale - fraction * slope`, where the scale is a power of two.
struct Power {
  Expr scale;
  Expr fraction;
  Expr slope;
};

/// With no cancellation where the power is near 1.
Expr one_minus(const Power& power) { return fma(power.fraction, power.slope, 1.0 - power.scale); }

/// 2^(a * b) for a product in [-126, 0].
Power exp2_of_product(Expr a, Expr b) {
  const Expr rounded = fma(a, b, kRounderF32);
  const Expr r = fma(a, b, kRounderF32 - rounded);
  const Expr scale = power_of_two(rounded);
  // (1 - 2^r) / r on [-1/2, 1/2]
  const Expr slope = polynomial(r, {-0.693147182, -0.240226492, -0.0555036739, -0.00961831119,
                                    -0.00133873767, -0.000153822315});
  return {scale, scale * r, slope};
}

/// x = mantissa * 2^exponent. The mantissa is always in [sqrt(1/2), sqrt(2)): it is the exponent
/// that is infinite or NaN where the logarithm is.
struct Factors {
  Expr mantissa;
  Expr exponent;
};

Factors factor(Expr x) {
  constexpr int kBitsOfRootHalf = 0x3f3504f3;
  const Expr denormal = x < 0x1p-126;
  const Expr bits = bitcast(DType::I32, select(denormal, x * 0x1p23, x));
  const Expr excess = bits - kBitsOfRootHalf;
  const Expr field = cast(DType::F32, excess >> 23);
  const Expr exponent = select(denormal, field - 23.0, field);
  const Expr special = select(eq(x, 0.0), ir::literal(DType::F32, -kInfinity), kNan);
  return {.mantissa = bitcast(DType::F32, (excess & 0x7f'ffff) + kBitsOfRootHalf),
          .exponent = select(x > 0.0, select(x < kInfinity, exponent, x), special)};
}

/// |x| / (2 pi) less the nearest integer, in f64. Each piece of 1 / (2 pi) but the last has 28
/// bits, so its product with an f32 is exact, and whole turns are dropped before they swamp the
/// rest.
Expr turns(Expr x) {
  constexpr double kPieces[] = {0x28be60dp-28, 0xb939105p-56, 0x4a7f09dp-84, 0x5f47d4dp-112,
                                0x377036dp-140};
  constexpr double kLastPiece = 0x1.14acc9e21c821p-141;
  const Expr angle = cast(DType::F64, abs(x));
  Expr sum;
  for (const double piece : kPieces) {
    sum = sum.defined() ? fma(angle, piece, sum) : angle * piece;
    sum = sum - round(sum);
  }
  return fma(angle, kLastPiece, sum);
}

/// sin(2 pi t) in f32, for an f64 in [-1/4, 1/4].
Expr sine_of_turns(Expr t) {
  return cast(DType::F32,
              t * polynomial(t * t, {6.28318527381602, -41.3416774834736, 81.602231523876,
                                     -76.574998005229, 39.7109586309062}));
}

/// x^y for an x that is not negative. It works in f64, since y magnifies the logarithm's error.
Expr unsigned_pow(Expr x, Expr y) {
  const Factors factors = factor(x);
  const Expr mantissa = cast(DType::F64, factors.mantissa);
  const Expr s = (mantissa - 1.0) / (mantissa + 1.0);
  // log2((1 + s) / (1 - s)) / s
  const Expr slope = polynomial(s * s, {2.88539008179009, 0.961796673328958, 0.577083587999117,
                                        0.411672515293504, 0.340734183097551});
  const Expr logarithm = fma(s, slope, cast(DType::F64, factors.exponent));

  const Expr power = clamp(logarithm * cast(DType::F64, y), -200.0, 200.0);
  const Expr rounded = power + kRounderF64;
  // 2^r on [-1/2, 1/2]
  const Expr fraction = polynomial(power - (rounded - kRounderF64),
                                   {1, 0.693147202855083, 0.240226479136354, 0.0555033247110795,
                                    0.0096184373569751, 0.00133988744187306, 0.000153533620845989});
  return cast(DType::F32, fraction * power_of_two(rounded));
}

constexpr double kExpRounder = kRounderF32 - 1;

/// e^x = 2^(n - 1) * 2 e^r, where x = n ln 2 + r; times 2 for each 1 that `rounder` has beyond
/// kExpRounder. Scaling by 2^(n - 1) lets the highest n overflow only if the result does.
Expr scaled_exp(Expr x, Expr rounder) {
  constexpr double kLn2High = 0x1.62e4p-1;  // Short enough that its product with n is exact.
  constexpr double kLn2Low = std::numbers::ln2 - kLn2High;
  const Expr rounded = fma(x, std::numbers::log2e, rounder);
  const Expr n = rounded - rounder;
  const Expr r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  return polynomial(r, {2, 1.99999893, 0.999982893, 0.333363503, 0.0837970003, 0.0165249407}) *
         power_of_two(rounded);
}

}  // namespace

// Small results are made 2^25 too large, and rounded by one last product. Then the lowest n has the
// exponent field of 0, so that the exponential of a masked score is 0 without an underflow, which
// is slow on Intel's processors.
Expr expand_exp(Expr x) {
  constexpr int kBoost = 25;
  constexpr double kLowest = -104.9;
  const auto unboosted = [&](Expr scaled) { return scaled * std::ldexp(1.0, -kBoost); };
  const Expr boosted = ir::literal(DType::F32, kExpRounder + kBoost);
  if (x.op() == ir::Op::Neg && x.arg(0).op() == ir::Op::Abs)
    return unboosted(scaled_exp(max(x, kLowest), boosted));
  const Expr is_small = x < 0.0;
  const Expr scaled = scaled_exp(clamp(x, kLowest, 89.0), select(is_small, boosted, kExpRounder));
  return select(is_small, unboosted(scaled), scaled);
}

Expr expand_log(Expr x) {
  const auto [mantissa, exponent] = factor(x);
  const Expr f = mantissa - 1.0;
  // (log(1 + f) - f) / f^2
  const Expr curve = polynomial(f, {-0.499999911, 0.333339453, -0.250017732, 0.199622348,
                                    -0.165703952, 0.149165004, -0.143071741, 0.0873768106});
  return fma(exponent, std::numbers::ln2, fma(f * f, curve, f));
}

// tanh a = m / (2 - m), where m = 1 - e^(-2a). Near 1 that doubles the rounding of m, so there it
// is 1 - 2e / (1 + e), where e = e^(-2a), which keeps `1 - tanh a` accurate too.
Expr expand_tanh(Expr x) {
  const Expr a = min(abs(x), 10.0);
  const Power power = exp2_of_product(a, -2 * std::numbers::log2e);
  const Expr e = fma(power.fraction, -power.slope, power.scale);
  const Expr m = one_minus(power);
  const Expr is_small = a < 0.55;
  const Expr ratio = select(is_small, m, e + e) / select(is_small, 2.0 - m, e + 1.0);
  return times_sign(select(is_small, ratio, 1.0 - ratio), x);
}

// erf a = 1 - 2^(a * p(a)), where p(a) = log2(erfc a) / a is nearly straight. This one formula has
// a small relative error near 0, and a small absolute one in the tail, where GELU subtracts it
// from 1.
Expr expand_erf(Expr x) {
  const Expr a = min(abs(x), 4.0);
  const Expr p = polynomial(a, {-1.62790704, -0.918444693, -0.148321569, 0.0278522093,
                                -0.00026511139, -0.00182816677, 0.000557353545, -5.97537946e-05});
  return times_sign(one_minus(exp2_of_product(a, p)), x);
}

Expr expand_sin(Expr x) {
  const Expr t = turns(x);
  const Expr reflected = select(t > 0.25, 0.5 - t, select(t < -0.25, -0.5 - t, t));
  return times_sign(sine_of_turns(reflected), x);
}

Expr expand_cos(Expr x) { return sine_of_turns(0.25 - abs(turns(x))); }

Expr expand_pow(Expr x, Expr y) {
  const Expr is_whole = eq(floor(y), y);
  const Expr is_odd = is_whole & ne(floor(y * 0.5) * 2.0, y);
  const Expr is_complex = (x < 0.0) & (x > -kInfinity) & !is_whole;
  const Expr is_one = eq(y, 0.0) | eq(x, 1.0) | (eq(x, -1.0) & eq(abs(y), kInfinity));
  const Expr magnitude = unsigned_pow(abs(x), y);
  const Expr result = select(is_odd, times_sign(magnitude, x), magnitude);
  return select(is_one, 1.0, select(is_complex, kNan, result));
}

// While every integer up to the quotient has a float, the rounded quotient is the right one or the
// next. For both, the remainder is a multiple of the divisor's last place, so nothing is rounded.
Expr expand_rem(Expr x, Expr y) {
  const Expr a = abs(x);
  const Expr b = abs(y);
  const Expr quotient = a / b;
  const Expr rest = fma(-floor(quotient), b, a);
  const Expr magnitude = select(a < b, a, select(rest < 0.0, rest + b, rest));
  const double huge = x.dtype() == DType::F32 ? 0x1p24 : 0x1p53;
  return select(quotient >= huge, x % y, times_sign(magnitude, x));
}

}  // namespace plait::lower
