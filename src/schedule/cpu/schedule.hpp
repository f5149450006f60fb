#pragma once

#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// Turns each kernel into a loop over its tiles, with every stage's vector loops inside it.
ir::Schedule schedule_for_cpu(const fuse::Plan& plan, const target::Cpu& cpu);

}  // namespace plait::schedule
