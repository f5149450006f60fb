// Constants from lists of numbers.
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// Of i32 or i64. Without a shape it is a vector.
Tensor table(Context& context, DType dtype, const Ints& values, Ints shape = {});
/// Of f32 or f64.
Tensor table(Context& context, DType dtype, const std::vector<double>& values, Ints shape = {});

}  // namespace plait::ops
