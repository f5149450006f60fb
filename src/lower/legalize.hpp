#pragma once

#include "ir/function.hpp"
#include "target/cpu.hpp"
#include "target/gpu.hpp"

namespace plait::lower {

/// Replaces the operations that a CPU has no instruction for, f32 math functions above all, with
/// ones that it has.
void legalize(ir::Module& module, const target::Cpu& cpu);

/// Readies the kernels of a split module for printing, and sets their needs and the reach of each
/// launch. Throws a DeviceError if one needs what the GPU lacks. Nothing else in the host function
/// changes.
void legalize(ir::Module& module, const target::Gpu& gpu);

}  // namespace plait::lower
