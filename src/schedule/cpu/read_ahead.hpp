// Names the weights that each kernel's idle threads should fetch for a later one.
#pragma once

#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// Sets `Step::ahead`, from the plan that `region` was made of.
void plan_reading_ahead(ir::Region& region, const fuse::Plan& plan, const target::Cpu& cpu);

}  // namespace plait::schedule
