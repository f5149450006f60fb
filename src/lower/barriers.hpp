#pragma once

#include "ir/function.hpp"
#include "target/gpu.hpp"

namespace plait::lower {

/// Throws an InternalError unless every thread of a group reaches each of the kernel's barriers
/// together, every thread of a subgroup likewise each shuffle and matrix instruction, and the group
/// and its shared memory fit the GPU.
void verify_cooperation(const ir::Function& kernel, const target::Gpu& gpu);

}  // namespace plait::lower
