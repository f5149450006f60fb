#pragma once

#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"
#include "target/gpu.hpp"

namespace plait::schedule {

/// Loop trees for a plan from `fuse_for_gpu`, the same for every dialect.
ir::Schedule schedule_for_gpu(const fuse::Plan& plan, const target::Gpu& gpu);

}  // namespace plait::schedule
