// Host, device and shared functions as LLVM functions, with the signatures of runtime/abi.h.
#pragma once

#include "codegen/llvm/builder.hpp"
#include "ir/function.hpp"

namespace plait::codegen {

/// Adds the function to the builder's module, and declares those that it calls. This uses the
/// function's ir::Context, so it is for one thread at a time.
void define_function(Builder& builder, const ir::Function& function);

}  // namespace plait::codegen
