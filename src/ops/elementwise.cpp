// Operators whose every element comes from the same position of their operands, or from none.
#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ops/ops.hpp"
#include "ops/scalar.hpp"
#include "ops/sizes.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;

/// A value as an index, if it is certainly a whole number that index arithmetic can take.
Expr as_whole(Expr value) {
  if (value.is_literal()) {
    const Expr whole = cast(kIndex, value);
    const bool is_small = -ir::kLargestSize <= whole.bits() && whole.bits() <= ir::kLargestSize;
    return is_small && static_cast<double>(whole.bits()) == value.real() ? whole : Expr();
  }
  return value.type().is_float() ? Expr() : cast(kIndex, value);
}

/// Likewise, but also sees a size behind its conversion to a float, and requires that to be exact.
Expr as_bound(Context& context, Expr value) {
  if (value.op() != ir::Op::Cast || !value.type().is_float()) return as_whole(value);
  const Expr size = as_whole(value.arg(0));
  if (size.defined() && value.dtype() != DType::F64) {
    constexpr int64_t kExact = int64_t{1} << 24;
    context.require((-kExact <= size) & (size <= kExact),
                    fmt::format("the bound {} must be within 2^24 to fit f32", to_string(size)));
  }
  return size;
}

Expr count_steps(Context& context, Expr start, Expr stop, Expr step) {
  const Expr first = as_bound(context, start);
  const Expr last = as_bound(context, stop);
  const Expr stride = as_bound(context, step);
  if (first.defined() && last.defined() && stride.defined()) {
    return select(stride > 0, ceil_div(last - first, stride), ceil_div(first - last, -stride));
  }
  if (!step.type().is_float()) return count_whole_steps(start, stop, step);
  const DType real = carrier_of(step.dtype());
  const Expr span = cast(real, stop) - cast(real, start);
  return cast(kIndex, ceil(span / same_type(span, step)));
}

Tensor triangle(Tensor x, Expr diagonal, Expr (*keep)(Expr, Expr)) {
  require_min_rank(x, 2);
  const Expr offset =
      cast(kIndex, clamp(cast(DType::I64, diagonal), -ir::kLargestSize, ir::kLargestSize));
  return compute(x.context(), x.shape(), [&](const Exprs& i) {
    const Expr row = i[x.rank() - 2];
    return select(keep(i.back(), row + offset), x(i), ir::literal(x.dtype(), 0));
  });
}

}  // namespace

Tensor map(const Tensors& operands, const Formula& formula) {
  Context& context = operands[0].context();
  Shape shape;
  for (const Tensor x : operands) shape = broadcast_shapes(context, shape, x.shape());
  return compute(context, shape, [&](const Exprs& i) {
    return formula(
        mapped(operands, [&](Tensor x) { return x(broadcast_indices(x.shape(), shape, i)); }));
  });
}

Tensor map(Tensor x, const std::function<Expr(Expr)>& formula) {
  return compute(x.context(), x.shape(), [&](const Exprs& i) { return formula(x(i)); });
}

Tensor map(Tensor a, Tensor b, const std::function<Expr(Expr, Expr)>& formula) {
  require_same_type({a, b});
  return map({a, b}, [&](const Exprs& x) { return formula(x[0], x[1]); });
}

Tensor astype(Tensor x, DType dtype) {
  if (x.dtype() == dtype) return x;
  return map(x, [&](Expr value) { return cast(dtype, value); });
}

Tensor where(Tensor condition, Tensor a, Tensor b) {
  require_type(condition, Elements::Bool, "the condition");
  require_same_type({a, b});
  return map({condition, a, b}, [](const Exprs& x) { return select(x[0], x[1], x[2]); });
}

Tensor full(Context& context, const Shape& shape, Expr value) {
  return compute(context, shape, [&](const Exprs&) { return value; });
}

Tensor arange(Context& context, Expr start, Expr stop, Expr step) {
  context.require(ne(step, 0), "the step must not be 0");
  const Expr count = max(count_steps(context, start, stop, step), 0);
  return compute(context, {count},
                 [&](const Exprs& i) { return start + same_type(start, i[0]) * step; });
}

Tensor triu(Tensor x, Expr diagonal) { return triangle(x, diagonal, ir::operator>=); }

Tensor tril(Tensor x, Expr diagonal) { return triangle(x, diagonal, ir::operator<=); }

}  // namespace plait::ops
