// Determinants, by Gaussian elimination with partial pivoting. It works in f64, where the product
// of an f32 matrix's pivots has room to grow and shrink again.
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"

namespace plait::ops {
namespace {

/// Clears column `k` below the diagonal. The state is the matrices, of which only the rows and
/// columns from `k` on still matter, and the products of their pivots so far.
Tensors eliminate(Expr k, const Tensors& state) {
  const Tensor a = state[0];
  Context& context = a.context();
  const int batch = a.rank() - 2;
  const Tensor sizes = compute(context, take(a.shape(), batch + 1), [&](const Exprs& i) {
    return select(i[batch] < k, -1.0, abs(a(joined(i, {k}))));
  });
  const Tensor largest = argmax(sizes, batch, Tie::First);
  const auto pivot_row = [&](const Exprs& i) {
    return cast(ir::kIndex, largest(joined(take(i, batch), {0})));
  };
  const auto element = [&](const Exprs& i, Expr row, Expr column) {
    return a(joined(take(i, batch), {row, column}));
  };
  // The pivot's row is used up, and row k takes its place.
  const auto source_row = [&](const Exprs& i) {
    return select(eq(i[batch], pivot_row(i)), k, i[batch]);
  };

  const Tensor factors = compute(context, sizes.shape(), [&](const Exprs& i) {
    const Expr pivot = element(i, pivot_row(i), k);
    return select(eq(pivot, 0), 0.0, element(i, source_row(i), k) / pivot);
  });
  const Tensor reduced = compute(context, a.shape(), [&](const Exprs& i) {
    return element(i, source_row(i), i.back()) -
           factors(take(i, batch + 1)) * element(i, pivot_row(i), i.back());
  });
  const Tensor products = compute(context, state[1].shape(), [&](const Exprs& i) {
    const Expr pivot = element(i, pivot_row(i), k);
    return state[1](i) * select(eq(pivot_row(i), k), pivot, -pivot);
  });
  return {reduced, products};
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
  const auto step = [](Expr k, const Tensors& state) { return ir::Iteration{eliminate(k, state)}; };
  return astype(ir::loop(context, size, {astype(x, DType::F64), ones}, step)[1], x.dtype());
}

}  // namespace plait::ops
