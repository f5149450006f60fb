#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// Whether no element can be NaN or infinite, even if `precision` rounds it to f16. That is known
/// of integers, of stored constants, and of what moving, converting, adding and multiplying make of
/// those, as in dequantizing.
bool is_certainly_finite(Tensor x);

}  // namespace plait::ops
