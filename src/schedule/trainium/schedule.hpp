// Kernels as loops of tile instructions.
#pragma once

#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"
#include "target/trainium.hpp"

namespace plait::schedule {

/// For a plan from `fuse::fuse_for_trainium`. The statements are those of ir/trainium/tile.hpp.
ir::Schedule schedule_for_trainium(const fuse::Plan& plan, const target::Trainium& machine);

}  // namespace plait::schedule
