#pragma once

#include "ir/function.hpp"
#include "target/cpu.hpp"

namespace plait::lower {

/// Replaces the operations that a CPU has no instruction for, f32 math functions above all, with
/// ones that it has.
void legalize(ir::Module& module, const target::Cpu& cpu);

}  // namespace plait::lower
