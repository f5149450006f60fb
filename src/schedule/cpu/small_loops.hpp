#pragma once

#include "fuse/kernel.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// The sizes at which one thread is through a loop's body before several could have shared it.
ir::Expr is_small_body(const fuse::Plan& body, const target::Cpu& cpu);

}  // namespace plait::schedule
