#pragma once

#include "schedule/cpu/contraction.hpp"

namespace plait::schedule {

/// As `schedule_contraction`, for the layout of ir/block_scaled.hpp.
void schedule_block_scaled(ir::Block& block, const PackedSum& sum, const Scratch& scratch,
                           RegisterTiles& tiles, const target::Cpu& cpu);

}  // namespace plait::schedule
