// Bounds on indices: constant ones by interval arithmetic, and proofs by eliminating atoms, newest
// first, in favour of their own bounds.
#include <algorithm>
#include <cmath>

#include "ir/algebra.hpp"
#include "ir/context.hpp"
#include "ir/fold.hpp"
#include "ir/index.hpp"

namespace plait::ir {
namespace {

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t times(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == 0 || b == 0) return 0;
  if (!is_infinite(a) && !is_infinite(b) && !__builtin_mul_overflow(a, b, &result)) return result;
  return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

/// A sum of two bounds on the side where "unbounded" is spelt `unbounded`.
int64_t plus(int64_t a, int64_t b, int64_t unbounded) {
  int64_t result = 0;
  if (a == unbounded || b == unbounded || __builtin_add_overflow(a, b, &result)) return unbounded;
  return result;
}

Range operator+(Range a, Range b) {
  return {plus(a.low, b.low, INT64_MIN), plus(a.high, b.high, INT64_MAX)};
}

Range operator*(Range a, Range b) {
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  // A product that has overflowed is not known to equal the largest integer.
  return {std::min(low, INT64_MAX - 1), std::max(high, INT64_MIN + 1)};
}

Range quotient(Range a, Range b) {
  if (b.low < 0) return {};
  const auto over = [](int64_t x, int64_t y) {
    return fold(Op::FloorDiv, {x, std::max<int64_t>(y, 1)}).bits();
  };
  const Range result{
      a.low == INT64_MIN ? a.low : std::min(over(a.low, b.low), over(a.low, b.high)),
      a.high == INT64_MAX ? a.high : std::max(over(a.high, b.low), over(a.high, b.high))};
  return b.low > 0 ? result
                   : Range{std::min<int64_t>(result.low, 0), std::max<int64_t>(result.high, 0)};
}

Range remainder(Range a, Range b) {
  if (b.low < 0) return {};
  const int64_t high = std::max<int64_t>(plus(b.high, -1, INT64_MAX), 0);
  return {0, a.low >= 0 ? std::min(a.high, high) : high};
}

/// [begin, end). Were it empty, nothing would be evaluated, so any answer would do.
Range half_open(Expr begin, Expr end) {
  Range range;
  if (begin.defined()) range.low = range_of(begin).low;
  if (end.defined()) range.high = std::max(range.low, plus(range_of(end).high, -1, INT64_MAX));
  return range;
}

/// Of an i64 value. Its arithmetic wraps, so only a clamp tells anything.
Range range_of_value(Expr value) {
  if ((value.op() != Op::Min && value.op() != Op::Max) || !value.arg(1).is_literal()) return {};
  const Range range = range_of_value(value.arg(0));
  const int64_t limit = value.arg(1).bits();
  if (value.op() == Op::Min) return {std::min(range.low, limit), std::min(range.high, limit)};
  return {std::max(range.low, limit), std::max(range.high, limit)};
}

Range compute_range(Expr e) {
  const auto of = [&](size_t position) { return range_of(e.arg(position)); };
  switch (e.op()) {
    case Op::Var:
      if (is_var(e, VarKind::Symbol)) return e.context()->range_of_symbol(e);
      return half_open(e.node().begin, e.node().end);
    case Op::Add:
    case Op::Mul: {
      Range range = of(0);
      for (size_t i = 1; i < e.args().size(); ++i)
        range = e.op() == Op::Add ? range + of(i) : range * of(i);
      return range;
    }
    case Op::FloorDiv: return quotient(of(0), of(1));
    case Op::FloorMod: return remainder(of(0), of(1));
    case Op::Min: return {std::min(of(0).low, of(1).low), std::min(of(0).high, of(1).high)};
    case Op::Max: return {std::max(of(0).low, of(1).low), std::max(of(0).high, of(1).high)};
    case Op::Select: return {std::min(of(1).low, of(2).low), std::max(of(1).high, of(2).high)};
    case Op::Checked: return half_open(0, e.arg(1));
    case Op::Lane: return {0, e.type().lanes - 1};
    case Op::Worker: return {0, INT32_MAX};
    case Op::Cast: {
      const DType from = e.arg(0).dtype();
      if (from == DType::I64) return range_of_value(e.arg(0));
      if (is_float(from) || size_of(from) == 8) return {};
      return {lowest(from).bits(), highest(from).bits()};
    }
    default: return {};
  }
}

Range range_of(const Polynomial& p) {
  Range total{0, 0};
  for (const Term& term : p.terms()) {
    Range range{term.coefficient, term.coefficient};
    for (Expr atom : term.atoms) range = range * ir::range_of(atom);
    total = total + range;
  }
  return total;
}

class Prover {
 public:
  bool not_negative(const Polynomial& p) {
    const Range range = range_of(p);
    if (range.low >= 0) return true;
    if (range.high < 0 || --steps_ < 0) return false;

    const Expr atom = p.terms().back().atoms[0];
    const Division parts = divide(p, Polynomial(Term{1, {atom}}));
    const Polynomial& slope = parts.quotient;
    if (not_negative(slope)) return holds_at_bound(atom, true, slope, parts.remainder);
    return not_negative(Polynomial() - slope) &&
           holds_at_bound(atom, false, slope, parts.remainder);
  }

 private:
  /// Whether `slope * atom + rest >= 0` with the atom at its lower (or else upper) bound.
  bool holds_at_bound(Expr atom, bool lower, const Polynomial& slope, const Polynomial& rest) {
    const Polynomial one(Term{});
    const auto holds = [&](const Polynomial& bound, const Polynomial& others) {
      return may_multiply(slope, bound) && may_multiply(others, one) &&
             not_negative(slope * bound + others);
    };
    const auto at = [&](Expr bound) { return holds(Polynomial(bound), rest); };
    const auto below = [&](Expr end) { return holds(Polynomial(end) - one, rest); };
    switch (atom.op()) {
      case Op::Var: {
        // A literal is left to the range, which guards against large ones.
        const Expr limit = lower ? atom.node().begin : atom.node().end;
        if (limit.defined() && !limit.is_literal()) return lower ? at(limit) : below(limit);
        break;
      }
      case Op::Min:
      case Op::Max:
        if (lower == (atom.op() == Op::Min)) return at(atom.arg(0)) && at(atom.arg(1));
        return at(atom.arg(0)) || at(atom.arg(1));
      case Op::Select: return at(atom.arg(1)) && at(atom.arg(2));
      case Op::FloorMod:
        if (!lower && ir::range_of(atom.arg(1)).low >= 0 && below(atom.arg(1))) return true;
        break;
      case Op::FloorDiv: {
        // x - d < d * (x / d) <= x, and an integer p is not negative if d * p > -d.
        if (ir::range_of(atom.arg(1)).low < 0) break;
        const Polynomial x(atom.arg(0));
        const Polynomial d(atom.arg(1));
        if (may_multiply(d, rest) && holds(lower ? x - d + one : x, d * rest + d - one))
          return true;
        break;
      }
      default: break;
    }
    const int64_t bound = lower ? ir::range_of(atom).low : ir::range_of(atom).high;
    return std::abs(static_cast<double>(bound)) < kLargestBound && at(bound);
  }

  /// Larger bounds prove nothing useful, and their products would overflow.
  static constexpr double kLargestBound = 0x1p28;
  int steps_ = 40;
};

}  // namespace

Range range_of(Expr index) {
  if (index.is_literal()) return {index.bits(), index.bits()};
  const Expr::Node& node = index.node();
  const auto epoch = static_cast<int>(node.context->facts().size());
  if (node.range_epoch != epoch) {
    node.range = compute_range(index);
    node.range_epoch = epoch;
  }
  return node.range;
}

bool proves_not_negative(const Polynomial& p) { return Prover().not_negative(p); }

}  // namespace plait::ir
