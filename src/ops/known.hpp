// The elements of small tensors that follow from constants and sizes alone.
//
// Models compute shapes with ordinary operators. Those need no second implementation: a tensor's
// own formula, expanded at literal subscripts, simplifies to a literal or to a formula of sizes.
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "ops/operand.hpp"

namespace plait::ops {

class KnownValues {
 public:
  /// The element of an input at literal subscripts, or no expression if that is not known.
  using Inputs = std::function<Expr(Tensor input, const Exprs& at)>;

  explicit KnownValues(Inputs inputs = {}) : inputs_(std::move(inputs)) {}

  /// `e` as a uniform expression, or no expression.
  Expr value(Expr e);
  /// `e` as a uniform expression if it is known. Otherwise, if it is a read, the earliest read of
  /// which it is a mere copy.
  Expr trace(Expr e);
  /// The elements in row-major order, as uniform expressions; nothing if the tensor is large or
  /// depends on an input's elements.
  std::optional<Exprs> elements(Tensor x);
  /// A tensor equal to `x` that reads no other, if there is a small one; otherwise `x`.
  Tensor folded(Tensor x);

 private:
  /// Each returns no expression if the value is not known.
  Expr value_of(Expr e);
  Expr value_of_operation(Expr e);
  Expr value_of_read(Expr read);
  Expr value_of_reduction(const ir::Reduction& reduction);
  std::optional<Exprs> values_of(const Exprs& list);

  Inputs inputs_;
  /// For each scope, since a value may rest on a fact that is checked only there.
  std::unordered_map<int, std::unordered_map<Expr, Expr>> values_;
  int depth_ = 0;
  int steps_left_ = 0;
};

/// The tensor with these elements, in row-major order: a constant if they are all literals.
Tensor from_elements(Context& context, DType dtype, const Ints& shape, const Exprs& elements);

}  // namespace plait::ops
