#pragma once

#include "ir/contraction.hpp"
#include "schedule/cpu/register_tile.hpp"
#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

/// A packed contraction, with its reads as loads.
struct PackedSum {
  /// Its loops are the tensor's axes. The columns start at a panel's edge, and the destination has
  /// room for the whole of the last panel. The value is not used.
  Assignment target;
  ir::Contraction axes;
  ir::Expr a;
  ir::Expr b;
  /// Tables of i64, with room for one entry per row.
  ir::Expr a_rows;
  ir::Expr c_rows;
};

void schedule_contraction(ir::Block& block, const PackedSum& sum, RegisterTiles& tiles,
                          const target::Cpu& cpu);

}  // namespace plait::schedule
