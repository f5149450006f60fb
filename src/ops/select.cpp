// Ordering and choosing. A result whose size depends on data is made in three steps: the chosen
// elements are counted, the count is read as a size, and a sort of bools brings them to the front.
#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/known.hpp"
#include "ops/scalar.hpp"
#include "ops/subscripts.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;

/// Up to here, comparing all pairs in many lines at once is quicker than sorting each.
constexpr int64_t kMostCounted = 32;
/// Up to here, finding the largest key costs less than setting a bar.
constexpr int64_t kMostForArgmax = 256;
/// So it does in lines of any length, if this many lie side by side.
constexpr int64_t kFewestAbreast = 16;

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

/// Likewise for `take_along_axis`.
Tensor pick_along(Tensor x, Tensor positions, int axis) {
  return compute(x.context(), positions.shape(),
                 [&](const Exprs& i) { return x(replaced(i, axis, cast(kIndex, positions(i)))); });
}

/// The vector of that size with each of `values` at its position, and 0 elsewhere.
Tensor placed(Tensor values, Tensor positions, Expr size) {
  const Tensor blank = full(values.context(), {size}, ir::literal(values.dtype(), 0));
  return ir::scatter(blank, positions, values, 1, std::nullopt);
}

/// For each of a vector of bools, how many hold up to and at it.
Tensor running_count(Tensor chosen) {
  return accumulate(astype(chosen, DType::I64), ir::Op::Add, {});
}

Tensor positions_of(Tensor chosen) {
  const Expr length = simplify(chosen.dim(0));
  const Tensor count = sum(astype(chosen, DType::I64), {0});
  const Expr size = read_sizes(count, "count", ir::hinted(length) / 2 + 1)[0];
  return argsort(chosen, 0, size, /*descending=*/true);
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

Expr is_same(Expr a, Expr b) { return eq(a, b) | (is_nan(a) & is_nan(b)); }

/// Whether each row differs from the one before it.
Tensor starts_of_runs(Tensor matrix) {
  return compute(matrix.context(), {matrix.dim(0)}, [&](const Exprs& i) {
    return eq(i[0], 0) |
           reduce(matrix.context(), ir::Op::Or, {matrix.dim(1)}, [&](const Exprs& column) {
             return !is_same(matrix({max(i[0] - 1, 0), column[0]}), matrix({i[0], column[0]}));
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

/// In a short line, a key's place is the number of those that come before it.
Tensor best_by_counting(Tensor keys, int axis, Expr keep, bool descending) {
  Context& context = keys.context();
  const Expr length = simplify(keys.dim(axis));
  const auto beats = [&](Expr a, Expr b) {
    if (descending) std::swap(a, b);
    return !(is_nan(a) | (a >= b));
  };
  const auto narrow = [](Expr position) { return cast(DType::I32, position); };
  const Tensor places = compute(context, keys.shape(), [&](const Exprs& i) {
    return sum(context, {length}, [&](const Exprs& k) {
      const Expr other = keys(replaced(i, axis, k[0]));
      const Expr is_earlier = narrow(k[0]) < narrow(i[axis]);
      return narrow(beats(other, keys(i)) | (is_earlier & !beats(keys(i), other)));
    });
  });
  return compute(context, replaced(keys.shape(), axis, keep), [&](const Exprs& i) {
    return cast(DType::I64, reduce(context, ir::Op::Max, {length}, [&](const Exprs& k) {
                  return select(eq(places(replaced(i, axis, k[0])), narrow(i[axis])), narrow(k[0]),
                                0);
                }));
  });
}

Unique unique_by_sorting(Tensor x, int axis, bool sorted) {
  Context& context = x.context();
  const Expr length = simplify(x.dim(axis));
  const Tensor matrix = as_matrix(x, axis);
  const Tensor order = lexicographic_order(matrix);
  const Tensor is_start = starts_of_runs(pick(matrix, order));
  const Tensor runs_so_far = running_count(is_start);
  const Tensor starts = positions_of(is_start);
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

/// For each element of a vector, its own position or that of the first that equals it. Each slot of
/// a hash table holds the first element to fall there, so few values leave few elements their own.
Tensor twins_in(Tensor x) {
  constexpr int64_t kMostSlots = 1 << 18;
  Context& context = x.context();
  const Expr length = simplify(x.dim(0));
  const Expr size = clamp(4 * length, 1, kMostSlots);
  const Tensor slots = map(x, [&](Expr value) {
    if (value.type().is_float()) {
      value = value.dtype() == DType::F64 ? bitcast(DType::U64, value)
                                          : bitcast(DType::U32, cast(DType::F32, value));
    }
    return cast(DType::I64, (hash_of({value}) >> 32) * cast(DType::U64, size) >> 32);
  });
  const Tensor firsts = ir::scatter(full(context, {size}, ir::highest(DType::I64)), slots,
                                    iota(context, length), 1, ir::Op::Min);
  return compute(context, {length}, [&](const Exprs& i) {
    const Expr first = at(firsts, at(slots, i[0]));
    return select(is_same(x({first}), x(i)), first, i[0]);
  });
}

}  // namespace

Tensor best_positions(Tensor keys, int axis, Expr keep, bool descending) {
  const Expr length = simplify(keys.dim(axis));
  const Expr inner = simplify(product(drop(keys.shape(), axis + 1)));
  const bool suits_argmax = proves(length <= kMostForArgmax) || proves(inner >= kFewestAbreast);
  if (keep == Expr(1) && descending && suits_argmax) return argmax(keys, axis, Tie::First);
  if (proves(length <= kMostCounted)) return best_by_counting(keys, axis, keep, descending);
  if (inner == Expr(1)) return argsort(keys, axis, keep, descending);
  // A sort reads its lines by vectors.
  const int last = keys.rank() - 1;
  Ints swapped(keys.rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[axis], swapped[last]);
  return transpose(argsort(transpose(keys, swapped), last, keep, descending), swapped);
}

Top top_k(Tensor x, Expr count, int64_t along, bool largest) {
  require_type(x, Elements::Number);
  const int axis = normalize_axis(along, x.rank());
  x.context().require((0 <= count) & (count <= simplify(x.dim(axis))),
                      fmt::format("k ({}) must be from 0 to the size of axis {} of {}",
                                  to_string(count), axis, describe(x)));
  const Tensor indices = best_positions(x, axis, simplify(count), largest);
  return {pick_along(x, indices, axis), indices};
}

Tensor flat_nonzero(Tensor x) {
  const Tensor chosen = astype(reshape(x, {product(x.shape())}), DType::Bool);
  const Tensor known = known_positions_of(chosen);
  return known.defined() ? known : positions_of(chosen);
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
  const Tensor matrix = as_matrix(x, axis);
  if (simplify(matrix.dim(1)) != Expr(1)) return unique_by_sorting(x, axis, sorted);

  const Tensor twins = twins_in(reshape(matrix, {matrix.dim(0)}));
  const Tensor own = positions_of(map(twins, iota(context, twins.dim(0)), ir::eq));
  const Unique few = unique_by_sorting(pick(x, own, axis), axis, sorted);
  const Tensor inverse = pick(placed(few.inverse, own, twins.dim(0)), twins);
  const Tensor counts = ir::scatter(full(context, few.counts.shape(), 0), inverse,
                                    full(context, inverse.shape(), 1), 1, ir::Op::Add);
  return {few.values, pick(own, few.first_indices), inverse, counts};
}

}  // namespace plait::ops
