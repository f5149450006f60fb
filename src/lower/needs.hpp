#pragma once

#include "ir/function.hpp"
#include "target/gpu.hpp"

namespace plait::lower {

/// Of a kernel whose statements will change no more.
ir::Needs needs_of(const ir::Function& kernel, const target::Gpu& gpu);

}  // namespace plait::lower
