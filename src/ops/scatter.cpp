// Writes at subscripts that come from a tensor. Each operator numbers the rows that it updates, and
// leaves the rest to one scatter.
#include "base/error.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/scalar.hpp"
#include "ops/subscripts.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;
using ir::Op;

/// Which rows of which width are updated.
struct Rows {
  Tensor numbers;
  Expr width;

  Tensor scatter(Tensor x, Tensor values, std::optional<Op> op) const {
    return ir::scatter(x, numbers, values, simplify(width), op);
  }
};

/// Sums each element's share of the mean, given how many elements it is one of.
class Averager {
 public:
  Averager(Tensor x, const Rows& rows, Tensor values) : x_(x), rows_(rows), values_(values) {
    const Expr one = ir::literal(DType::I64, 1);
    counts_ = rows.scatter(full(x.context(), x.shape(), one),
                           full(x.context(), values.shape(), one), Op::Add);
    const Tensor flat = reshape(counts_, {product(x.shape())});
    update_counts_ = compute(x.context(), values.shape(), [&](const Exprs& i) {
      const size_t rank = rows.numbers.rank();
      const Expr column = ir::flatten(drop(i, rank), drop(values.shape(), rank));
      return flat({cast(kIndex, rows.numbers(take(i, rank))) * rows.width + column});
    });
  }

  /// A sum of the elements themselves might overflow; those of quotients and remainders cannot.
  Tensor of_integers() const {
    const DType wide = is_signed(x_.dtype()) ? DType::I64 : DType::U64;
    const Tensor quotients = total(wide, [](Expr value, Expr count) {
      return value / count - same_type(value, value % count < 0);
    });
    const Tensor carried = map(total(wide, floor_mod), astype(counts_, wide), std::divides());
    return astype(map(quotients, carried, std::plus()), x_.dtype());
  }

  Tensor of_floats() const {
    const Tensor sums = total(DType::F64, [](Expr value, Expr) { return value; });
    const Tensor means = map(sums, astype(counts_, DType::F64), std::divides());
    if (x_.dtype() != DType::F64) return astype(means, x_.dtype());
    return map(means, total(DType::F64, std::divides()), [](Expr mean, Expr without_overflow) {
      return select(abs(mean) < ir::highest(DType::F64), mean, without_overflow);
    });
  }

 private:
  Tensor total(DType dtype, const std::function<Expr(Expr, Expr)>& share) const {
    return rows_.scatter(map(astype(x_, dtype), astype(counts_, dtype), share),
                         map(astype(values_, dtype), astype(update_counts_, dtype), share),
                         Op::Add);
  }

  Tensor x_;
  const Rows& rows_;
  Tensor values_;
  Tensor counts_;
  Tensor update_counts_;
};

Tensor updated(Tensor x, const Rows& rows, Tensor values, Update update) {
  require_same_type({x, values});
  if (update == Update::Replace) return rows.scatter(x, values, std::nullopt);
  if (update == Update::Mean) {
    require_type(x, Elements::Number, "for a mean, the input");
    const Averager mean(x, rows, values);
    return is_float(x.dtype()) ? mean.of_floats() : mean.of_integers();
  }
  if (x.dtype() == DType::Bool) {
    const Op op = update == Update::Add || update == Update::Max ? Op::Max : Op::Min;
    return astype(rows.scatter(astype(x, DType::U8), astype(values, DType::U8), op), DType::Bool);
  }
  const Op op = update == Update::Add   ? Op::Add
                : update == Update::Mul ? Op::Mul
                : update == Update::Min ? Op::Min
                                        : Op::Max;
  return astype(rows.scatter(in_accumulator_type(x), in_accumulator_type(values), op), x.dtype());
}

/// Rows that are subscripted by the first `rank` axes of `x`, one for each position of `shape`.
Rows rows_of(Tensor x, int rank, const Shape& shape,
             const std::function<Exprs(const Exprs&)>& subscripts) {
  const Tensor numbers = compute(x.context(), shape, [&](const Exprs& i) {
    return ir::flatten(subscripts(i), take(x.shape(), rank));
  });
  return {numbers, product(drop(x.shape(), rank))};
}

}  // namespace

Tensor in_accumulator_type(Tensor x) {
  return is_float(x.dtype()) && x.dtype() != DType::F64 ? astype(x, DType::F32) : x;
}

Tensor put_along_axis(Tensor x, Tensor indices, Tensor values, int64_t along, Update update) {
  const int axis = normalize_axis(along, x.rank());
  require_within(indices, x, axis);
  require_shape(values, indices.shape(), "the updates");
  const Formula subscript = subscripts(indices, x, axis);
  const auto place = [&](const Exprs& i) { return replaced(i, axis, subscript(i)); };
  return updated(x, rows_of(x, x.rank(), indices.shape(), place), values, update);
}

Tensor scatter_nd(Tensor x, Tensor indices, Tensor values, Update update) {
  require_min_rank(indices, 1, "the indices");
  const auto place = tuple_subscripts(indices, x, 0);
  const auto length = static_cast<int>(shape_of(indices).back().bits());
  const Shape tuples = take(indices.shape(), indices.rank() - 1);
  require_shape(values, joined(tuples, drop(x.shape(), length)), "the updates");
  return updated(x, rows_of(x, length, tuples, place), values, update);
}

Tensor write_at(Tensor x, Tensor values, Tensor starts, int64_t along, bool wraps) {
  Context& context = x.context();
  const int axis = normalize_axis(along, x.rank());
  if (axis == 0) fail<ModelError>("axis {} is the batch axis, and must be a later one", along);
  require_rank(values, x.rank(), "the update");
  require_shape(values, replaced(x.shape(), axis, values.dim(axis)), "the update");
  require_type(starts, Elements::Integer, "the write indices");
  require_shape(starts, {x.dim(0)}, "the write indices");
  const Expr room = simplify(x.dim(axis));
  const Expr length = simplify(values.dim(axis));
  context.require(length <= room, fmt::format("the update {} must be no longer than {} on axis {}",
                                              describe(values), describe(x), axis));
  const int check = context.add_check(
      "a write index is {found}, but for the update to fit it must be at least 0 and below "
      "{limit}");
  const Tensor valid = map(astype(starts, DType::I64), [&](Expr start) {
    return wraps ? cast(kIndex, floor_mod(start, cast(DType::I64, room)))
                 : checked(cast(kIndex, start), room - length + 1, check);
  });
  const auto place = [&](const Exprs& i) {
    const Expr position = cast(kIndex, valid({i[0]})) + i[axis];
    return replaced(i, axis, wraps ? select(position < room, position, position - room) : position);
  };
  return updated(x, rows_of(x, axis + 1, take(values.shape(), axis + 1), place), values,
                 Update::Replace);
}

Tensor spread(Tensor values, Tensor positions, const Shape& shape) {
  Context& context = values.context();
  require_type(positions, Elements::Integer, "the indices");
  require_shape(positions, values.shape(), "the indices");
  const Tensor zeros = full(context, shape, ir::literal(values.dtype(), 0));
  const Expr size = product(shape_of(zeros));
  context.require((size > 0) | eq(product(shape_of(values)), 0),
                  fmt::format("the result {} is empty, and cannot be indexed", describe(zeros)));
  const int check = context.add_check(
      "index {found} is out of range: it must be at least 0 and below the result's size, {limit}");
  const Tensor valid =
      map(positions, [&](Expr position) { return checked(cast(kIndex, position), size, check); });
  return updated(zeros, {valid, 1}, values, Update::Replace);
}

}  // namespace plait::ops
