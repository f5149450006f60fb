// A gather from a short row, by permuting it in registers.
#pragma once

#include "codegen/llvm/memory.hpp"

namespace plait::codegen {

/// `row` is a dense load of the row's first vector, and `positions` is a vector of indices.
Value look_up(Builder& builder, const Access& row, int length, Value positions);

}  // namespace plait::codegen
