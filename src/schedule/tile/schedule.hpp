// Kernels as loops of tile instructions.
#pragma once

#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"
#include "target/trainium.hpp"

namespace plait::schedule {

/// For a plan from `fuse::fuse_for_tiles`. The statements are those of ir/tile.hpp.
ir::Schedule schedule_for_tiles(const fuse::Plan& plan, const target::Trainium& machine);

}  // namespace plait::schedule
