#include "schedule/tile/arithmetic.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "ir/traverse.hpp"

namespace plait::schedule::tile {

using namespace ir;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr real(double value) { return literal(DType::F32, value); }
Expr activation(const char* name, Expr x) { return call(*x.context(), DType::F32, name, {x}); }
Expr negated(Expr x) { return x.op() == Op::Mul && x.arg(1) == real(-1) ? x.arg(0) : x * -1.0; }

/// Beside 2^23, an f32 has no room for a fraction.
Expr rounded(Expr x) {
  const Expr shift = select(x < 0, real(-0x1p23), real(0x1p23));
  return select(activation("abs", x) < 0x1p23, (x + shift) - shift, x);
}
Expr floored(Expr x) { return rounded(x) - cast(DType::F32, rounded(x) > x); }
Expr ceiled(Expr x) { return rounded(x) + cast(DType::F32, rounded(x) < x); }

/// The activation is valid from 2^-64 to 2^64.
Expr logarithm(Expr x) {
  const Expr turns = cast(DType::F32, x > 0x1p64) - cast(DType::F32, x < 0x1p-64);
  const Expr scale = select(x > 0x1p64, real(0x1p-96), select(x < 0x1p-64, real(0x1p96), 1.0));
  const Expr is_ordinary = (x > 0) & (x < kInfinity);
  const Expr special = select(x < 0, real(std::numeric_limits<double>::quiet_NaN()),
                              select(eq(x, 0), real(-kInfinity), x));
  const Expr near = activation("log", select(is_ordinary, x * scale, 1.0));
  return select(is_ordinary, near + turns * (96 * std::numbers::ln2), special);
}

/// The activation is valid from -pi to pi. A turn is taken off in three parts, of which the first
/// two are so short that their multiples are exact.
Expr sine(Expr x, bool of_complement) {
  constexpr double kTurn = 2 * std::numbers::pi;
  constexpr double kFirst = 6.28125;
  constexpr double kSecond = 0x1.fbp-10;
  const double limit = std::nextafter(std::numbers::pi_v<float>, 0.0F);
  const Expr turns = rounded(x * (1 / kTurn));
  Expr angle = ((x - turns * kFirst) - turns * kSecond) - turns * (kTurn - kFirst - kSecond);
  if (of_complement) angle = kTurn / 4 - activation("abs", angle);
  const Expr is_number = eq(angle, angle);
  return select(is_number, activation("sin", clamp(select(is_number, angle, 0.0), -limit, limit)),
                angle);
}

Expr reciprocal(Expr x) {
  const bool is_logistic = x.op() == Op::Add && x.arg(1) == real(1) && x.arg(0).op() == Op::Call &&
                           x.arg(0).name() == "exp";
  return is_logistic ? activation("sigmoid", negated(x.arg(0).arg(0))) : 1.0 / x;
}

Expr translated(Expr e) {
  if (e.args().empty() || e.op() == Op::Reduce || e.op() == Op::Read) return e;
  const Expr x = e.arg(0);
  // A copy to an integer rounds to nearest, and saturates.
  if (e.op() == Op::Cast && x.type().is_float() && is_integer(e.dtype())) {
    const Expr number = select(eq(x, x), cast(DType::F32, x), 0.0);
    return cast(e.type(), select(number < 0, ceiled(number), floored(number)));
  }
  if (e.type() != DType::F32) return e;
  switch (e.op()) {
    case Op::Mul: return x == e.arg(1) ? activation("square", x) : e;
    case Op::Div: return x * reciprocal(e.arg(1));
    case Op::Fma: return x * e.arg(1) + e.arg(2);
    case Op::Neg: return negated(x);
    case Op::Abs: return activation("abs", x);
    case Op::Exp: return activation("exp", x);
    case Op::Tanh: return activation("tanh", x);
    case Op::Erf: return activation("erf", x);
    // The activation is not valid at 0, and the power alone is positive at minus infinity.
    case Op::Sqrt: return pow(max(x, -1.0), 0.5);
    case Op::Log: return logarithm(x);
    case Op::Sin: return sine(x, false);
    case Op::Cos: return sine(x, true);
    case Op::Round: return rounded(x);
    case Op::Floor: return floored(x);
    case Op::Ceil: return ceiled(x);
    default: return e;
  }
}

}  // namespace

Expr in_engine_operations(Expr value) { return rewrite(value, translated); }

}  // namespace plait::schedule::tile
