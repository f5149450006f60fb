// Random numbers as a formula of a key and a position, so that they need no state, and do not
// depend on how a kernel is scheduled.
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// A u64 scalar that depends on every bit of each of these integers, and on their order.
Tensor random_key(Context& context, const Exprs& ingredients);
/// In [0, 1): f64 if that is asked for, and otherwise f32.
Tensor random_uniform(Tensor key, const Shape& shape, DType precision);
/// Likewise, with mean 0 and variance 1.
Tensor random_normal(Tensor key, const Shape& shape, DType precision);
/// For each row of unnormalised logarithms of probabilities, i64 draws of a column.
Tensor random_categorical(Tensor key, Tensor logits, Expr draws);

}  // namespace plait::ops
