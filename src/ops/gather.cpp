// Reads at subscripts that come from a tensor.
#include <algorithm>

#include "base/error.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/subscripts.hpp"

namespace plait::ops {

using ir::kIndex;

Tensor take(Tensor x, Tensor indices, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  const Formula subscript = subscripts(indices, x, axis);
  const Shape shape =
      joined(joined(take(x.shape(), axis), indices.shape()), drop(x.shape(), axis + 1));
  return compute(x.context(), shape, [&](const Exprs& i) {
    const Expr index = subscript(take(drop(i, axis), indices.rank()));
    return x(joined(joined(take(i, axis), {index}), drop(i, axis + indices.rank())));
  });
}

Tensor take_along_axis(Tensor x, Tensor indices, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  require_within(indices, x, axis);
  const Formula subscript = subscripts(indices, x, axis);
  return compute(x.context(), indices.shape(),
                 [&](const Exprs& i) { return x(replaced(i, axis, subscript(i))); });
}

Tensor gather_nd(Tensor x, Tensor indices, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= std::min(x.rank(), indices.rank())) {
    fail<ModelError>("the number of batch axes is {}, and must be less than the ranks of {} and {}",
                     batch_axes, describe(x), describe(indices));
  }
  const int batch = static_cast<int>(batch_axes);
  const int tuple_axis = indices.rank() - 1;
  if (shape_of(indices).back() == Expr(0))
    fail<ModelError>("the last size of the indices {} must be at least 1", describe(indices));
  const auto place = tuple_subscripts(indices, x, batch);
  require_shape(indices, joined(take(x.shape(), batch), drop(indices.shape(), batch)),
                "the indices");
  const Shape shape = joined(take(indices.shape(), tuple_axis),
                             drop(x.shape(), batch + shape_of(indices).back().bits()));
  return compute(x.context(), shape, [&](const Exprs& i) {
    const Exprs at = joined(take(i, batch), place(take(i, tuple_axis)));
    return x(joined(at, drop(i, tuple_axis)));
  });
}

Tensor one_hot(Tensor indices, Expr depth, Tensor values, int64_t along, bool wraps) {
  require_type(indices, Elements::Number, "the indices");
  require_shape(values, {2}, "the off and on values");
  const int axis = normalize_axis(along, indices.rank() + 1);
  const Tensor hot = map(indices, [&](Expr element) {
    const Expr index = cast(DType::I64, element);
    if (!wraps || element.dtype() == DType::U64) return index;
    return select(index < 0, index + cast(DType::I64, depth), index);
  });
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  return compute(indices.context(), shape, [&](const Exprs& i) {
    const Expr index = hot(joined(take(i, axis), drop(i, axis + 1)));
    return select(eq(index, cast(DType::I64, i[axis])), values({1}), values({0}));
  });
}

Tensor reverse_sequence(Tensor x, Tensor lengths, int64_t batch_axis, int64_t time_axis) {
  const std::vector<int> axes = normalize_axes({batch_axis, time_axis}, x.rank());
  const int time = axes[1];
  require_type(lengths, Elements::Integer, "the lengths");
  require_shape(lengths, {x.dim(axes[0])}, "the lengths");
  const int check = x.context().add_check(
      "a sequence's length is {found}, and must be at least 0 and below {limit}");
  const Tensor valid = map(lengths, [&](Expr length) {
    return checked(cast(kIndex, length), simplify(x.dim(time)) + 1, check);
  });
  return compute(x.context(), x.shape(), [&](const Exprs& i) {
    const Expr length = cast(kIndex, valid({i[axes[0]]}));
    return x(replaced(i, time, select(i[time] < length, length - 1 - i[time], i[time])));
  });
}

}  // namespace plait::ops
