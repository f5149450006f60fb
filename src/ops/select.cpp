// Ordering and choosing. A result whose size depends on data is made in three steps: a scan numbers
// the chosen elements, the last number is read as a size, and a scatter puts each in its place.
#include <algorithm>

#include "base/error.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/known.hpp"
#include "ops/subscripts.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;

Tensor iota(Context& context, Expr count) {
  return compute(context, {count}, [](const Exprs& i) { return i[0]; });
}

/// An element of a vector of positions.
Expr at(Tensor positions, Expr index) { return cast(kIndex, positions({index})); }

/// As `take`, for a vector of positions that are in range by construction.
Tensor pick(Tensor x, Tensor positions, int axis = 0) {
  return compute(x.context(), replaced(x.shape(), axis, positions.dim(0)),
                 [&](const Exprs& i) { return x(replaced(i, axis, at(positions, i[axis]))); });
}

/// The vector of that size with each of `values` at its position, unless that is negative. The
/// positions cover it.
Tensor placed(Tensor values, Tensor positions, Expr size) {
  const Tensor blank = full(values.context(), {size}, ir::literal(values.dtype(), 0));
  return ir::scatter(blank, positions, values, 1, std::nullopt);
}

/// For each of a vector of bools, how many hold up to and at it.
Tensor running_count(Tensor chosen) {
  return accumulate(astype(chosen, DType::I64), ir::Op::Add, {});
}

Tensor positions_of(Tensor chosen, Tensor counts) {
  Context& context = chosen.context();
  const Expr length = simplify(chosen.dim(0));
  const Tensor last = compute(
      context, {}, [&](const Exprs&) { return ir::read(counts, {length - 1}, length > 0, 0); });
  const Expr size = read_sizes(last, "count", ir::hinted(length) / 2 + 1)[0];
  const Tensor places = compute(
      context, {length}, [&](const Exprs& i) { return select(chosen(i), counts(i) - 1, -1); });
  return placed(iota(context, length), places, size);
}

/// The same without a run, if that is possible, so that sizes stay known. Older exporters write a
/// range as the non-zero positions of a row of ones.
Tensor known_positions_of(Tensor chosen) {
  if (see_through(chosen(chosen.axes())).is_true()) return iota(chosen.context(), chosen.dim(0));
  const auto flags = KnownValues().elements(chosen);
  if (!flags || !std::ranges::all_of(*flags, &Expr::is_literal)) return {};
  Exprs positions;
  for (size_t position = 0; position < flags->size(); ++position) {
    if ((*flags)[position].is_true()) positions.emplace_back(position);
  }
  return from_elements(chosen.context(), DType::I64, {std::ssize(positions)}, positions);
}

/// The order of a matrix's rows, by one stable sort for each column, from the last to the first.
Tensor lexicographic_order(Tensor matrix) {
  Context& context = matrix.context();
  const Expr rows = simplify(matrix.dim(0));
  const Expr columns = simplify(matrix.dim(1));
  if (columns == Expr(1)) return argsort(reshape(matrix, {rows}), 0, rows, /*descending=*/false);
  return ir::loop(context, columns, {iota(context, rows)}, [&](Expr done, const Tensors& order) {
    const Tensor keys = compute(context, {rows}, [&](const Exprs& i) {
      return matrix({at(order[0], i[0]), columns - 1 - done});
    });
    return ir::Iteration{.next = {pick(order[0], argsort(keys, 0, rows, /*descending=*/false))}};
  })[0];
}

/// Whether each row differs from the one before it.
Tensor starts_of_runs(Tensor matrix) {
  return compute(matrix.context(), {matrix.dim(0)}, [&](const Exprs& i) {
    return eq(i[0], 0) |
           reduce(matrix.context(), ir::Op::Or, {matrix.dim(1)}, [&](const Exprs& column) {
             const Expr a = matrix({max(i[0] - 1, 0), column[0]});
             const Expr b = matrix({i[0], column[0]});
             return ne(a, b) & !(is_nan(a) & is_nan(b));
           });
  });
}

/// A row for each slice along the axis.
Tensor as_matrix(Tensor x, int axis) {
  Shape others = x.shape();
  others.erase(others.begin() + axis);
  return compute(x.context(), {x.dim(axis), product(others)}, [&](const Exprs& i) {
    Exprs place = ir::unflatten(i[1], others);
    place.insert(place.begin() + axis, i[0]);
    return x(place);
  });
}

}  // namespace

Top top_k(Tensor x, Expr count, int64_t along, bool largest) {
  require_type(x, Elements::Number);
  const int axis = normalize_axis(along, x.rank());
  x.context().require((0 <= count) & (count <= simplify(x.dim(axis))),
                      fmt::format("k ({}) must be from 0 to the size of axis {} of {}",
                                  to_string(count), axis, describe(x)));
  const Tensor indices = argsort(x, axis, simplify(count), largest);
  const Tensor values = compute(x.context(), indices.shape(), [&](const Exprs& i) {
    return x(replaced(i, axis, cast(kIndex, indices(i))));
  });
  return {values, indices};
}

Tensor flat_nonzero(Tensor x) {
  const Tensor chosen = astype(reshape(x, {product(x.shape())}), DType::Bool);
  const Tensor known = known_positions_of(chosen);
  return known.defined() ? known : positions_of(chosen, running_count(chosen));
}

Tensor nonzero(Tensor x) {
  const Tensor positions = flat_nonzero(x);
  return compute(x.context(), {x.rank(), positions.dim(0)}, [&](const Exprs& i) {
    const Exprs place = ir::unflatten(at(positions, i[1]), x.shape());
    Expr subscript = 0;
    for (int axis = 0; axis < x.rank(); ++axis)
      subscript = select(i[0] < axis, subscript, place[axis]);
    return subscript;
  });
}

Tensor compress(Tensor x, Tensor condition, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  require_type(condition, Elements::Bool, "the condition");
  require_rank(condition, 1, "the condition");
  const Tensor positions = flat_nonzero(condition);
  const bool fits = ir::proves(simplify(condition.dim(0)) <= simplify(x.dim(axis)));
  return fits ? pick(x, positions, axis) : take(x, positions, axis);
}

Unique unique(Tensor x, int64_t along, bool sorted) {
  Context& context = x.context();
  const int axis = normalize_axis(along, x.rank());
  const Expr length = simplify(x.dim(axis));
  const Tensor matrix = as_matrix(x, axis);
  const Tensor order = lexicographic_order(matrix);
  const Tensor is_start = starts_of_runs(pick(matrix, order));
  const Tensor runs_so_far = running_count(is_start);
  const Tensor starts = positions_of(is_start, runs_so_far);
  const Expr size = starts.dim(0);

  Tensor first = pick(order, starts);
  Tensor inverse = placed(map(runs_so_far, [](Expr runs) { return runs - 1; }), order, length);
  Tensor counts = compute(context, {size}, [&](const Exprs& i) {
    return ir::read(starts, {i[0] + 1}, i[0] + 1 < size, length) - starts(i);
  });
  if (!sorted) {
    const Tensor by_occurrence = argsort(first, 0, size, /*descending=*/false);
    first = pick(first, by_occurrence);
    counts = pick(counts, by_occurrence);
    inverse = pick(placed(iota(context, size), by_occurrence, size), inverse);
  }
  return {pick(x, first, axis), first, inverse, counts};
}

}  // namespace plait::ops
