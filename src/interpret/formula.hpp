// Evaluates one formula, given the sizes and the tensors that it mentions.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "ir/graph.hpp"

namespace plait::interpret {

struct Environment {
  std::unordered_map<ir::Expr, int64_t> symbols;
  std::unordered_map<ir::Tensor, Array> arrays;
};

/// The elements of a Compute tensor.
Array compute(ir::Tensor tensor, const Environment& environment);

/// The value of a size, or of a condition on sizes.
int64_t value_of(ir::Expr size, const Environment& environment);

}  // namespace plait::interpret
