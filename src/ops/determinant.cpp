// Determinants, by Gaussian elimination with partial pivoting. It works in f64, where the product
// of an f32 matrix's pivots has room to grow and shrink again.
//
// A panel of columns is eliminated at a time. What is left of the matrix is then one product away,
// and that is most of the work.
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;

constexpr int64_t kPanelColumns = 16;

/// An element of the matrix, or the vector, whose batch subscripts `i` begins with.
Expr within(Tensor x, const Exprs& i, const Exprs& at) {
  return x(joined(take(i, x.rank() - static_cast<int>(at.size())), at));
}

/// Clears column `k` but for its pivot, which becomes 1. The state is the panels, as [..., column,
/// row], of which only the rows from `k` on still matter; the products of the pivots so far; and
/// perhaps the rows' first places.
Tensors eliminate(Expr k, const Tensors& state) {
  const Tensor panel = state[0];
  Context& context = panel.context();
  const int batch = panel.rank() - 2;
  const Shape rows = joined(take(panel.shape(), batch), {panel.shape().back()});
  const Tensor sizes = compute(context, rows, [&](const Exprs& i) {
    return select(i.back() < k, -1.0, abs(within(panel, i, {k, i.back()})));
  });
  // Two plain reductions are quicker on short columns than one of pairs.
  const Tensor most = reduce(sizes, ir::Op::Max, {batch});
  const Tensor ties = compute(context, rows, [&](const Exprs& i) {
    const Expr is_most = eq(sizes(i), within(most, i, {0})) | is_nan(sizes(i));
    return select(is_most, cast(DType::I32, i.back()), ir::highest(DType::I32));
  });
  const Tensor largest = reduce(ties, ir::Op::Min, {batch});
  const auto pivot_row = [&](const Exprs& i) { return cast(kIndex, within(largest, i, {0})); };
  const auto pivot = [&](const Exprs& i) { return within(panel, i, {k, pivot_row(i)}); };
  // The pivot's row is used up, and row k takes its place.
  const auto element = [&](const Exprs& i, Expr column) {
    return select(eq(i.back(), pivot_row(i)), within(panel, i, {column, k}),
                  within(panel, i, {column, i.back()}));
  };

  const Tensor factors = compute(context, rows, [&](const Exprs& i) {
    return select(eq(pivot(i), 0), 0.0, element(i, k) / pivot(i));
  });
  const Tensor reduced = compute(context, panel.shape(), [&](const Exprs& i) {
    const Expr factor = within(factors, i, {i.back()});
    const Expr rest = element(i, i[batch]) - factor * within(panel, i, {i[batch], pivot_row(i)});
    return select(eq(i[batch], k), factor, rest);
  });
  const Tensor products = compute(context, state[1].shape(), [&](const Exprs& i) {
    return state[1](i) * select(eq(pivot_row(i), k), pivot(i), -pivot(i));
  });
  if (state.size() == 2) return {reduced, products};
  const Tensor places = compute(context, rows, [&](const Exprs& i) {
    return select(eq(i.back(), k), within(state[2], i, {pivot_row(i)}),
                  select(eq(i.back(), pivot_row(i)), within(state[2], i, {k}), state[2](i)));
  });
  return {reduced, products, places};
}

/// The last state of `eliminate` for the first columns of `a`, given the rest of its first.
Tensors eliminate_columns(Tensor a, Expr columns, Tensors rest) {
  const int batch = a.rank() - 2;
  const Tensor panel = compute(a.context(), joined(take(a.shape(), batch), {columns, a.dim(batch)}),
                               [&](const Exprs& i) { return within(a, i, {i.back(), i[batch]}); });
  const auto step = [](Expr k, const Tensors& state) { return ir::Iteration{eliminate(k, state)}; };
  rest.insert(rest.begin(), panel);
  return ir::loop(a.context(), columns, rest, step);
}

/// The state is what is left of the matrices, and the products of the pivots so far.
ir::Iteration eliminate_panel(Expr /*number*/, const Tensors& state) {
  const Tensor a = state[0];
  Context& context = a.context();
  const int batch = a.rank() - 2;
  const Expr width = min(a.dim(batch), kPanelColumns);
  const Expr left = a.dim(batch) - width;
  const Tensor unmoved =
      compute(context, take(a.shape(), batch + 1), [](const Exprs& i) { return i.back(); });
  const Tensors done = eliminate_columns(a, width, {state[1], unmoved});
  const auto right_of_panel = [&](const Exprs& i, Expr row) {
    return within(a, i, {cast(kIndex, within(done[2], i, {row})), width + i.back()});
  };
  const Tensor pivot_rows = compute(context, joined(take(a.shape(), batch), {width, left}),
                                    [&](const Exprs& i) { return right_of_panel(i, i[batch]); });
  // The panel says how much of each pivot's row is in each of the others.
  const Tensor complement =
      compute(context, joined(take(a.shape(), batch), {left, left}), [&](const Exprs& i) {
        return right_of_panel(i, width + i[batch]) - sum(context, {width}, [&](const Exprs& k) {
                 return within(done[0], i, {k[0], width + i[batch]}) *
                        within(pivot_rows, i, {k[0], i.back()});
               });
      });
  return {{complement, done[1]}};
}

}  // namespace

Tensor det(Tensor x) {
  Context& context = x.context();
  require_type(x, Elements::Float);
  require_min_rank(x, 2);
  const Expr size = require_equal(context, x.dim(x.rank() - 2), x.dim(x.rank() - 1),
                                  "the last two axes of " + describe(x) + " must have one size");
  const Tensor ones = full(context, take(x.shape(), x.rank() - 2), 1.0);
  if (size == Expr(0)) return astype(ones, x.dtype());
  const Tensor a = astype(x, DType::F64);
  const auto at_once = [&] { return Tensors{eliminate_columns(a, size, {ones})[1]}; };
  const auto by_panels = [&] {
    return Tensors{ir::loop(context, ceil_div(size, kPanelColumns), {a, ones}, eliminate_panel)[1]};
  };
  return astype(ir::branch(context, size <= kPanelColumns, at_once, by_panels)[0], x.dtype());
}

}  // namespace plait::ops
