// Scatter, scan and sort, an element at a time.
#pragma once

#include <vector>

#include "interpret/formula.hpp"
#include "ir/operation.hpp"

namespace plait::interpret {

/// The results of an operation that is not one of control. Its operands are in the environment.
std::vector<Array> carry_out(const ir::Operation& operation, const Environment& environment);

/// Zeros in the tensor's type and shape.
Array zeros_like(ir::Tensor tensor, const Environment& environment);

}  // namespace plait::interpret
