#include "ir/product.hpp"

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

bool adds_products(const Reduction& fold, Expr term) {
  return fold.simple_op() == Op::Add && term.op() == Op::Mul && !term.type().is_index();
}

}  // namespace

Exprs Product::unshared() const {
  Exprs axes = filtered(rows, [&](Expr row) { return depends_on(a, row); });
  append(axes, columns);
  return axes;
}

std::optional<Product> as_product(const Reduction& sum, const Exprs& axes, Expr column) {
  const Expr term = sum.values[0];
  if (!adds_products(sum, term)) return std::nullopt;
  Product product{.a = term.arg(0), .b = term.arg(1), .depth = sum.axes};
  if (column.defined() && depends_on(product.a, column)) {
    if (depends_on(product.b, column)) return std::nullopt;
    std::swap(product.a, product.b);
  }
  for (Expr axis : axes) {
    Exprs& role = !depends_on(product.b, axis)  ? product.rows
                  : depends_on(product.a, axis) ? product.batch
                                                : product.columns;
    role.push_back(axis);
  }
  return product;
}

std::optional<Product> as_product(Expr formula, const Exprs& axes, Expr column) {
  if (formula.op() != Op::Reduce) return std::nullopt;
  return as_product(reduction_of(formula), axes, column);
}

Exprs accumulated(const Reduction& fold, const Exprs& so_far, const Exprs& tuple) {
  const Expr term = tuple[0];
  if (adds_products(fold, term) && term.type().is_float())
    return {fma(term.arg(0), term.arg(1), so_far[0])};
  return fold.combine(so_far, tuple);
}

}  // namespace plait::ir
