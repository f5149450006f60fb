#include "schedule/trainium/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "ir/graph.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule::tile {

using namespace ir;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Expr real(double value) { return literal(DType::F32, value); }
Expr activation(const char* name, Expr x) { return call(*x.context(), DType::F32, name, {x}); }
Expr negated(Expr x) { return x.op() == Op::Mul && x.arg(1) == real(-1) ? x.arg(0) : x * -1.0; }
Expr magnitude(Expr x) { return x.is_literal() ? abs(x) : activation("abs", x); }
Expr one_if(Expr condition) { return cast(DType::F32, condition); }

/// Beside 2^23, an f32 has no room for a fraction.
Expr rounded(Expr x) {
  const Expr size = magnitude(x);
  const Expr sign = one_if(x > 0) * 2.0 - 1.0;
  return select((size > 0) & (size < 0x1p23), ((size + 0x1p23) - 0x1p23) * sign, x);
}
Expr floored(Expr x) { return rounded(x) - one_if(rounded(x) > x); }
Expr ceiled(Expr x) { return negated(floored(negated(x))); }
/// Like `rounded`, but only below 2^22, and with no negative zero.
Expr nearest(Expr x) { return (x + 0x1.8p23) - 0x1.8p23; }

/// A copy to an integer rounds to nearest, and saturates.
Expr truncated(Expr x) {
  const Expr number = select(eq(x, x), x, 0.0);
  return floored(magnitude(number)) * (one_if(number > 0) * 2.0 - 1.0);
}

/// The activation is valid from 2^-64 to 2^64.
Expr logarithm(Expr x) {
  const Expr turns = one_if(x > 0x1p64) - one_if(x < 0x1p-64);
  const Expr scale = select(x > 0x1p64, real(0x1p-96), select(x < 0x1p-64, real(0x1p96), 1.0));
  const Expr is_ordinary = (x > 0) & (x < kInfinity);
  const Expr special = select(x < 0, real(std::numeric_limits<double>::quiet_NaN()),
                              select(eq(x, 0), real(-kInfinity), x));
  const Expr near = activation("log", select(is_ordinary, x * scale, 1.0));
  return select(is_ordinary, near + turns * (96 * std::numbers::ln2), special);
}

/// Turns, but for whole ones, as three sums. The first two are exact.
struct Turns {
  Expr coarse;  ///< A multiple of 2^-12.
  Expr middle;  ///< A multiple of 2^-24.
  Expr fine;
};

/// The fraction of 2^(12 place) * 2 / pi, for a place from -1 to 10.
double turns_of_place(int place) {
  constexpr std::array kDigits{0,     0xA2F, 0x983, 0x6E4, 0xE44, 0x152, 0x9FC, 0x275,
                               0x7D1, 0xF53, 0x4DD, 0xC0D, 0xB62, 0x959, 0x93C, 0x439};
  double fraction = 0;
  for (int digit = place + 5; digit > place; --digit)
    fraction = (fraction + kDigits.at(digit)) * 0x1p-12;
  return fraction - std::round(fraction);
}

/// Within 2^-35, for any finite angle. A quarter of it is written in signed digits of 12 bits, of
/// which at most three are not 0, and each is multiplied by what its place is worth.
Turns turns_in(Expr angle) {
  Turns turns{real(-0.0), real(-0.0), real(-0.0)};
  Expr rest = angle * 0.25;
  for (int place = 10; place >= -1; --place) {
    const double unit = std::ldexp(1.0, 12 * place);
    const Expr digit = nearest(rest * (1 / unit));
    rest = rest - digit * unit;
    const double worth = turns_of_place(place);
    const double coarse = std::round(worth * 0x1p12) * 0x1p-12;
    const double middle = std::round((worth - coarse) * 0x1p24) * 0x1p-24;
    turns = {turns.coarse + digit * coarse, turns.middle + digit * middle,
             turns.fine + digit * (worth - coarse - middle)};
  }
  turns.fine = turns.fine + rest * (2 / std::numbers::pi);
  return turns;
}

/// The activation is valid from -pi to pi. Half turns are taken off, so that results near 0 come
/// from angles near 0.
Expr sine(Expr x, bool of_complement) {
  auto [coarse, middle, fine] = turns_in(x);
  if (of_complement) coarse = coarse + 0.25;
  const Expr halves = nearest((coarse + middle) * 2.0);
  const Expr is_odd = magnitude(halves - nearest(halves * 0.5) * 2.0);
  const Expr rest = ((coarse - halves * 0.5) + middle) + fine;
  Expr angle = rest * ((0.5 - is_odd) * (4 * std::numbers::pi));
  if (!of_complement) angle = select(magnitude(x) < 1.5, x, angle);
  const Expr is_number = eq(angle, angle);
  return select(is_number, activation("sin", select(is_number, angle, 0.0)), angle);
}

bool is_exponential(Expr e) { return e.op() == Op::Call && e.name() == "exp"; }

Expr reciprocal(Expr x) {
  const bool is_logistic = x.op() == Op::Add && x.arg(1) == real(1) && is_exponential(x.arg(0));
  return is_logistic ? activation("sigmoid", negated(x.arg(0).arg(0))) : 1.0 / x;
}

/// Whether it is `sum(exp(v - max(v)))`, which is NaN or lies between 1 and its count of terms.
bool is_softmax_total(Expr e) {
  if (e.op() != Op::Reduce) return false;
  const Reduction sum = reduction_of(e);
  if (sum.simple_op() != Op::Add || !is_exponential(sum.values[0])) return false;
  const Expr exponent = sum.values[0].arg(0);
  if (exponent.op() != Op::Sub || exponent.arg(1).op() != Op::Reduce) return false;
  const Reduction top = reduction_of(exponent.arg(1));
  return top.simple_op() == Op::Max && top.axes == sum.axes && top.values[0] == exponent.arg(0);
}

/// `down` or `up` for a number beyond 2^46 or below 2^-46, and otherwise 1.
Expr by_size(Expr x, double down, double up) {
  const Expr size = magnitude(x);
  const auto [less, more] = std::minmax(down, up);
  const Expr takes_more = up > down ? size < 0x1p-46 : size > 0x1p46;
  const Expr avoids_less = up > down ? size <= 0x1p46 : size >= 0x1p-46;
  return max(max(one_if(takes_more) * more, one_if(avoids_less)), less);
}

/// Two halves of 12 bits, whose products are exact (Veltkamp).
std::pair<Expr, Expr> halves_of(Expr x) {
  const Expr spread = x * 4097.0;
  const Expr high = spread - (spread - x);
  return {high, x - high};
}

/// There is only a reciprocal. Both operands are scaled to where nothing overflows or underflows,
/// and the first estimate is corrected by its remainder. That is NaN if the estimate is not finite.
Expr corrected_quotient(Expr a, Expr b) {
  const auto inwards = [](Expr x) { return by_size(x, 0x1p-46, 0x1p46); };
  const Expr dividend = a * inwards(a) * inwards(a);
  const Expr divisor = b * inwards(b) * inwards(b);
  const Expr inverse = 1.0 / divisor;
  const Expr estimate = dividend * inverse;
  const auto [q_high, q_low] = halves_of(estimate);
  const auto [d_high, d_low] = halves_of(divisor);
  const Expr remainder =
      dividend - q_high * d_high - q_high * d_low - q_low * d_high - q_low * d_low;
  // Near a tie the correction always moves the estimate, and then the smaller remainder decides.
  const Expr moved = estimate + remainder * inverse * (1 + 0x1p-20);
  const Expr left_over = remainder - (moved - estimate) * divisor;
  const Expr quotient = select(magnitude(left_over) < magnitude(remainder), moved, estimate);
  const Expr outwards = by_size(a, 0x1p46, 0x1p-46) * inwards(b);
  return quotient * outwards * outwards;
}

/// Whether `a / b` is the sigmoid of `x`, as ops::sigmoid writes that.
bool is_sigmoid(Expr a, Expr b, Expr x) {
  const Expr e = activation("exp", negated(magnitude(x)));
  return a == select(x < 0.0, e, 1.0) && b == e + 1.0;
}

Expr quotient(Expr a, Expr b) {
  if (a.op() == Op::Select && a.arg(0).op() == Op::Lt) {
    const Expr x = a.arg(0).arg(0);
    if (x.type() == DType::F32 && !x.is_literal() && is_sigmoid(a, b, x))
      return activation("sigmoid", x);
  }
  if (a == real(1)) return reciprocal(b);
  int exponent = 0;
  const bool has_exact_reciprocal = b.is_literal() &&
                                    std::abs(std::frexp(b.real(), &exponent)) == 0.5 &&
                                    std::abs(exponent) < 126;
  const bool is_softmax = is_exponential(a) && is_softmax_total(b);
  return has_exact_reciprocal || is_softmax ? a * (1.0 / b) : corrected_quotient(a, b);
}

Expr translated(Expr e) {
  if (e.args().empty() || e.op() == Op::Reduce || e.op() == Op::Read) return e;
  const Expr x = e.arg(0);
  if (e.op() == Op::Cast && x.type().is_float() && is_integer(e.dtype()))
    return cast(e.type(), truncated(cast(DType::F32, x)));
  if (e.type() != DType::F32) return e;
  switch (e.op()) {
    case Op::Mul: return x == e.arg(1) ? activation("square", x) : e;
    case Op::Div: return quotient(x, e.arg(1));
    case Op::Fma: return x * e.arg(1) + e.arg(2);
    case Op::Neg: return negated(x);
    case Op::Abs: return magnitude(x);
    case Op::Exp: return activation("exp", x);
    case Op::Tanh: return activation("tanh", x);
    case Op::Erf: return activation("erf", x);
    // The activation is not valid at 0, and the power alone is positive at -0 and minus infinity.
    case Op::Sqrt: return select(eq(x, 0), x, pow(max(x, -1.0), 0.5));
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
