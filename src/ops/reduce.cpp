// Reductions over some axes of one tensor, and running ones along an axis.
#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

/// Up to this many elements, a running total is a formula, from which sizes can be computed.
constexpr int64_t kMostSummedAfresh = 16;

Shape extents_of(Tensor x, const std::vector<int>& axes) {
  return mapped(axes, [&](int axis) { return simplify(x.dim(axis)); });
}

Exprs replaced_all(Exprs list, const std::vector<int>& positions, const Exprs& values) {
  for (size_t n = 0; n < positions.size(); ++n) list[positions[n]] = values[n];
  return list;
}

/// For an empty line, the position is out of range.
Tensor position_of_extreme(Tensor x, int axis, Op extreme, Tie tie) {
  Context& context = x.context();
  const Expr extent = simplify(x.dim(axis));
  const auto beats = [&](Expr a, Expr b) {
    return (extreme == Op::Max ? a > b : a < b) | (is_nan(a) & !is_nan(b));
  };
  const ir::Combiner better = [&](const Exprs& a, const Exprs& b) {
    const Expr wins_tie = tie == Tie::First ? a[1] < b[1] : a[1] > b[1];
    const Expr wins = beats(a[0], b[0]) | (wins_tie & !beats(b[0], a[0]));
    return Exprs{select(wins, a[0], b[0]), select(wins, a[1], b[1])};
  };
  const Exprs worst{extreme == Op::Max ? ir::lowest(x.dtype()) : ir::highest(x.dtype()),
                    tie == Tie::First ? ir::highest(DType::I64) : ir::lowest(DType::I64)};
  return compute(context, replaced(x.shape(), axis, 1), [&](const Exprs& i) {
    return reduce_tuple(context, {extent}, worst, better, [&](const Exprs& k) {
      return Exprs{x(replaced(i, axis, k[0])), cast(DType::I64, k[0])};
    })[1];
  });
}

Tensor arg_extreme(Tensor x, int64_t along, Op extreme, Tie tie) {
  require_type(x, Elements::Number);
  const int axis = normalize_axis(along, x.rank());
  x.context().require(simplify(x.dim(axis)) > 0,
                      fmt::format("axis {} of {} must not be empty", axis, describe(x)));
  return position_of_extreme(x, axis, extreme, tie);
}

/// The inclusive running totals from the start of an axis.
Tensor running(Tensor x, int axis, Op op, Expr neutral) {
  if (!ir::proves(product(shape_of(x)) <= kMostSummedAfresh)) {
    return ir::scan({x}, axis, {neutral}, [&](const Exprs& a, const Exprs& b) {
      return Exprs{apply(op, {a[0], b[0]})};
    })[0];
  }
  return compute(x.context(), x.shape(), [&](const Exprs& i) {
    return reduce(x.context(), op, extents_of(x, {axis}), [&](const Exprs& k) {
      return select(k[0] <= i[axis], x(replaced(i, axis, k[0])), neutral);
    });
  });
}

/// Rounds towards zero. The terms' own sum may not fit even 64 bits, but those of their quotients
/// and remainders do.
Tensor mean_of_integers(Tensor x, const Ints& axes, Expr count) {
  const DType wide = is_signed(x.dtype()) ? DType::I64 : DType::U64;
  const Expr n = cast(wide, count);
  const auto divided = [&](Expr value) { return value / n; };
  if (x.dtype() != wide) return astype(map(sum(astype(x, wide), axes), divided), x.dtype());
  const Tensor quotients = sum(map(x, divided), axes);
  const Tensor remainders = sum(map(x, [&](Expr value) { return value % n; }), axes);
  return map(quotients, remainders, [&](Expr quotient, Expr remainder) {
    const Expr whole = quotient + remainder / n;
    const Expr left = remainder % n;
    return whole + cast(wide, (whole < 0) & (left > 0)) - cast(wide, (whole > 0) & (left < 0));
  });
}

}  // namespace

Tensor reduce(Tensor x, Op op, const Ints& over) {
  if (op == Op::Add || op == Op::Mul) require_type(x, Elements::Number);
  if (x.dtype() == DType::Bool) op = op == Op::Max ? Op::Or : Op::And;
  std::vector<int> axes = normalize_axes(over, x.rank());
  if (axes.empty()) return x;
  std::ranges::sort(axes);
  const Shape shape = replaced_all(x.shape(), axes, Exprs(axes.size(), 1));
  return compute(x.context(), shape, [&](const Exprs& i) {
    return reduce(x.context(), op, extents_of(x, axes),
                  [&](const Exprs& k) { return x(replaced_all(i, axes, k)); });
  });
}

Tensor sum(Tensor x, const Ints& axes) { return reduce(x, Op::Add, axes); }

Tensor mean(Tensor x, const Ints& axes) {
  const Expr count = product(extents_of(x, normalize_axes(axes, x.rank())));
  if (is_integer(x.dtype())) return mean_of_integers(x, axes, count);
  return map(sum(x, axes), [&](Expr total) { return total / same_type(total, count); });
}

Tensor logsumexp(Tensor x, const Ints& axes) {
  require_type(x, Elements::Float);
  // Shifting by an infinite maximum would turn an infinite result into NaN.
  const Tensor shift = map(reduce(x, Op::Max, axes), [](Expr top) {
    return select(abs(top) < ir::highest(top.dtype()), top, same_type(top, 0));
  });
  const Tensor total = sum(map(x, shift, [](Expr a, Expr b) { return exp(a - b); }), axes);
  return map(total, shift, [](Expr a, Expr b) { return log(a) + b; });
}

Tensor argmax(Tensor x, int64_t axis, Tie tie) { return arg_extreme(x, axis, Op::Max, tie); }

Tensor argmin(Tensor x, int64_t axis, Tie tie) { return arg_extreme(x, axis, Op::Min, tie); }

Tensor accumulate(Tensor x, Op op, const Scan& scan) {
  require_type(x, Elements::Number);
  const int axis = normalize_axis(scan.axis, x.rank());
  const Tensor wide = in_accumulator_type(scan.reverse ? flip(x, axis) : x);
  const Expr neutral = ir::literal(wide.dtype(), op == Op::Mul ? 1 : 0);
  const auto previous = [&](const Exprs& i) {
    return ir::read(wide, replaced(i, axis, i[axis] - 1), i[axis] > 0, neutral);
  };
  const Tensor terms = scan.exclusive ? compute(x.context(), x.shape(), previous) : wide;
  const Tensor totals = running(terms, axis, op, neutral);
  return astype(scan.reverse ? flip(totals, axis) : totals, x.dtype());
}

Tensor logcumsumexp(Tensor x, int64_t along) {
  require_type(x, Elements::Float);
  const Tensor wide = in_accumulator_type(x);
  // A tuple is the largest element, and the sum of the exponentials relative to that.
  const ir::Combiner merge = [](const Exprs& a, const Exprs& b) {
    const Expr scale = select(eq(a[0], b[0]), 1.0, exp(-abs(a[0] - b[0])));
    return Exprs{max(a[0], b[0]), select(a[0] < b[0], a[1] * scale + b[1], a[1] + b[1] * scale)};
  };
  const Tensors totals =
      ir::scan({wide, full(x.context(), x.shape(), ir::literal(wide.dtype(), 1))},
               normalize_axis(along, x.rank()), {ir::lowest(wide.dtype()), 0}, merge);
  return astype(map(totals[0], totals[1], [](Expr top, Expr sum) { return top + log(sum); }),
                x.dtype());
}

Tensor hardmax(Tensor x, int64_t along) {
  require_type(x, Elements::Float);
  const int axis = normalize_axis(along, x.rank());
  const Tensor winner = position_of_extreme(x, axis, Op::Max, Tie::First);
  return compute(x.context(), x.shape(), [&](const Exprs& i) {
    return cast(x.dtype(), eq(winner(replaced(i, axis, 0)), cast(DType::I64, i[axis])));
  });
}

}  // namespace plait::ops
