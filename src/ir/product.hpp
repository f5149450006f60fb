// Sums of products: matmul, convolution and their relatives, recognised by their algebra. Each
// machine puts its own conditions on top.
#pragma once

#include <array>
#include <optional>
#include <utility>

#include "ir/graph.hpp"

namespace plait::ir {

/// `sum(depth..., a * b)`, with factors of any form. Its other axes keep their order.
struct Product {
  Expr a;
  Expr b;
  Exprs depth;
  Exprs rows;     ///< The axes that `b` does not depend on.
  Exprs columns;  ///< Those that only `b` does.
  Exprs batch;    ///< Those that both do.

  /// The axes that only one factor depends on. Without any, no element is used twice.
  Exprs unshared() const;
  /// One factor, and then the other.
  std::array<std::pair<Expr, Expr>, 2> either_way() const { return {{{a, b}, {b, a}}}; }
};

/// The product that `sum` is, with each of `axes` in its role. Given a `column`, the factors are
/// named so that `a` does not depend on that, and there is nothing if both do.
std::optional<Product> as_product(const Reduction& sum, const Exprs& axes = {}, Expr column = {});
/// Likewise, of any formula.
std::optional<Product> as_product(Expr formula, const Exprs& axes = {}, Expr column = {});

/// A step of a fold. A float sum whose term is a product takes that in a fused multiply-add.
Exprs accumulated(const Reduction& fold, const Exprs& so_far, const Exprs& tuple);

}  // namespace plait::ir
