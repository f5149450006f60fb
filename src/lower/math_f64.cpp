// As in f32, with coefficients fitted in the same way. There is no wider type to work in, so the
// leading term of each result is added last, and what its rounding lost is carried beside it.
#include <cmath>
#include <numbers>

#include "lower/math.hpp"
#include "lower/math_parts.hpp"

namespace plait::lower::f64 {
namespace {

using ir::Expr;

/// e^x = 2^n * e^r, where x = n ln 2 + r; times 2 for each 1 that `rounder` has beyond kRounderF64.
/// That power of two must be a normal number.
Expr scaled_exp(Expr x, Expr rounder = kRounderF64) {
  constexpr double kLn2Low = 0x1.abc9e3b39803fp-56;
  const Expr rounded = fma(x, std::numbers::log2e, rounder);
  const Expr n = rounded - rounder;
  const Expr r = fma(n, -kLn2Low, fma(n, -std::numbers::ln2, x));
  return polynomial(r, {1, 1, 0.5000000000000011, 0.16666666666666433, 0.04166666666652692,
                        0.008333333333482124, 0.0013888888944367296, 0.00019841269532578607,
                        2.480149241122124e-05, 2.7557563579218555e-06, 2.7630474623417313e-07,
                        2.5007183904161073e-08}) *
         power_of_two(rounded);
}

/// From here on, three pieces of pi / 2 are too few.
constexpr double kHugeAngle = 0x1p40;

/// sin(a + quarters * pi / 2), for an `a` in [0, kHugeAngle).
Expr turned_sine(Expr a, int quarters) {
  constexpr double kPieces[] = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54,
                                -0x1.f1976b7ed8fbcp-110};
  constexpr double kRounder = 0x1.8p52;
  const Expr rounded = fma(a, 2 * std::numbers::inv_pi, kRounder);
  const Expr n = rounded - kRounder;
  // a - n pi / 2 = r + tail. The first product leaves an exact difference.
  const Expr first = fma(n, -kPieces[0], a);
  const Expr second = n * kPieces[1];
  const Expr r = first - second;
  const Expr tail = fma(n, -kPieces[2], ((first - r) - second) - fma(n, kPieces[1], -second));

  const Expr z = r * r;
  const Expr half = z * 0.5;
  const Expr near_cosine = 1.0 - half;
  // (sin r - r) / r^3
  const Expr odd =
      polynomial(z, {-0.16666666666666632, 0.008333333333322469, -0.00019841269829829896,
                     2.7557313694393436e-06, -2.5050757899124563e-08, 1.5896755556588544e-10});
  // (cos r - 1 + r^2 / 2) / r^4
  const Expr even =
      polynomial(z, {0.0416666666666666, -0.0013888888888874465, 2.480158728965989e-05,
                     -2.755731439587288e-07, 2.0875728347992275e-09, -1.1359874643318375e-11});
  const Expr sine = r + fma(r * z, odd, tail * near_cosine);
  const Expr cosine = near_cosine + fma(z * z, even, fma(-r, tail, (1.0 - near_cosine) - half));

  const Expr quadrant = bits_of(rounded) + quarters;
  return times_sign(select(eq(quadrant & 1, 0), sine, cosine), bitcast(DType::F64, quadrant << 62));
}

}  // namespace

// The power of two is kept normal, and a last product overflows or rounds to a denormal.
Expr expand_exp(Expr x) {
  constexpr int kBoost = 64;
  const Expr is_small = x < 0.0;
  const Expr rounder = select(is_small, kRounderF64 + kBoost, kRounderF64 - 1);
  return scaled_exp(clamp(x, -746.0, 710.0), rounder) *
         select(is_small, std::ldexp(1.0, -kBoost), 2.0);
}

// x = (1 + f) * 2^n, with 1 + f in [sqrt(1/2), sqrt(2)), and log(1 + f) = 2 atanh(f / (2 + f)).
Expr expand_log(Expr x) {
  constexpr double kLn2High = 0x1.62e42feep-1;  // Short enough that its product with n is exact.
  constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  const Expr root_half = bits_of(std::numbers::sqrt2 / 2);
  const Expr is_denormal = x < 0x1p-1022;
  const Expr excess = bits_of(select(is_denormal, x * 0x1p52, x)) + (bits_of(1.0) - root_half);
  // Few processors convert vectors of 64-bit integers, so the field becomes the low bits of 2^52.
  const Expr n = bitcast(DType::F64, (excess >> 52) | bits_of(0x1p52)) -
                 select(is_denormal, 0x1p52 + 1023 + 52, 0x1p52 + 1023);
  const Expr f = bitcast(DType::F64, (excess & 0xf'ffff'ffff'ffff) + root_half) - 1.0;

  const Expr s = f / (f + 2.0);
  const Expr z = s * s;
  // (2 atanh s - 2s) / s^3
  const Expr curve = polynomial(
      z, {0.6666666666666735, 0.3999999999941082, 0.28571428743133365, 0.22222198504098228,
          0.18183567647529245, 0.15313970624687412, 0.14796710972569138});
  const Expr half_square = f * f * 0.5;
  const Expr rest = fma(s, fma(z, curve, half_square), n * kLn2Low) - half_square;
  const Expr special = select(eq(x, 0.0), -kInfinity, kNan);
  return select(x > 0.0, select(x < kInfinity, fma(n, kLn2High, f + rest), x), special);
}

Expr expand_tanh(Expr x) {
  const Expr a = min(abs(x), 20.0);
  const Expr z = a * a;
  // (tanh a - a) / a^3
  const Expr curve = polynomial(
      z, {-0.33333333333332876, 0.13333333333264724, -0.05396825393240505, 0.02186948760038471,
          -0.00886322130046056, 0.003591991431317004, -0.0014549698124743755, 0.0005863504542111808,
          -0.00022862938387003046, 7.721503519702405e-05, -1.6105622671650392e-05});
  const Expr large = 1.0 - 2.0 / (scaled_exp(a + a) + 1.0);
  return times_sign(select(a < 0.625, fma(a * z, curve, a), large), x);
}

Expr expand_erf(Expr x) {
  const Expr a = min(abs(x), 6.0);
  // (erf a - a) / a
  const Expr slope =
      polynomial(a * a, {0.12837916709551256, -0.37612638903183476, 0.11283791670943444,
                         -0.026866170643060256, 0.005223977605987836, -0.0008548325931320989,
                         0.00012055293795133102, -1.4924718527522286e-05, 1.6447225647528929e-06,
                         -1.6207126790218767e-07, 1.3714779823632663e-08, -7.786933355346754e-10});
  // log(erfc a), as accurately as 1 - erfc a needs it.
  const Expr exponent =
      polynomial(a - 1.0, {-1.8496055099332482, -2.6389675142347877, -0.8431072563587924,
                           -0.041561098038386944, 0.010033825329206547, -0.001977902230507697,
                           0.00023732089118783472, 2.6282925089688098e-05, -2.7170372986316887e-05,
                           9.62701506229042e-06, -2.081154542358608e-06, 1.615627810157408e-07,
                           8.543548325408815e-08, -4.625232601926121e-08, 1.2907109759832538e-08,
                           -2.3755613493312952e-09, 2.890344753127714e-10, -2.1158916882271474e-11,
                           7.060068944549225e-13});
  return times_sign(select(a < 1.0, fma(a, slope, a), 1.0 - scaled_exp(exponent)), x);
}

Expr expand_sin(Expr x) {
  return select(abs(x) >= kHugeAngle, sin(x), times_sign(turned_sine(abs(x), 0), x));
}

Expr expand_cos(Expr x) { return select(abs(x) >= kHugeAngle, cos(x), turned_sine(abs(x), 1)); }

}  // namespace plait::lower::f64
