// Reductions over some axes of one tensor.
#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

Shape extents_of(Tensor x, const std::vector<int>& axes) {
  return mapped(axes, [&](int axis) { return simplify(x.dim(axis)); });
}

Exprs replaced_all(Exprs list, const std::vector<int>& positions, const Exprs& values) {
  for (size_t n = 0; n < positions.size(); ++n) list[positions[n]] = values[n];
  return list;
}

Tensor arg_extreme(Tensor x, int64_t along, Op extreme, Tie tie) {
  require_type(x, Elements::Number);
  Context& context = x.context();
  const int axis = normalize_axis(along, x.rank());
  const Expr extent = simplify(x.dim(axis));
  context.require(extent > 0, fmt::format("axis {} of {} must not be empty", axis, describe(x)));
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
  const Expr neutral = ir::literal(x.dtype(), op == Op::Mul ? 1 : 0);
  return compute(x.context(), x.shape(), [&](const Exprs& i) {
    return reduce(x.context(), op, extents_of(x, {axis}), [&](const Exprs& k) {
      const Expr distance = scan.reverse ? k[0] - i[axis] : i[axis] - k[0];
      return select(distance >= (scan.exclusive ? 1 : 0), x(replaced(i, axis, k[0])), neutral);
    });
  });
}

}  // namespace plait::ops
