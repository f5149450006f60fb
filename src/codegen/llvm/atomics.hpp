// Atomic updates of one element, by the method that target/atomics.hpp names for them.
#pragma once

#include "codegen/llvm/builder.hpp"

namespace plait::codegen {

/// Returns what the element held before. The address is aligned to the element's size.
Value atomic_update(Builder& builder, ir::Op op, DType dtype, Value address, Value value);

}  // namespace plait::codegen
