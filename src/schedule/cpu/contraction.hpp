#pragma once

#include "ir/contraction.hpp"
#include "schedule/cpu/register_tile.hpp"
#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

/// A worker's scaled copy of a paired product's rows. It serves while `held` equals `key`.
struct ScaledRows {
  ir::Expr copy;
  ir::Expr held;
  ir::Expr key;
};

/// A packed contraction, with its reads as loads.
struct PackedSum {
  /// Its loops are the tensor's axes. The columns start at a panel's edge, and the destination has
  /// room for the whole of the last panel. The value is not used.
  Assignment target;
  ir::PackedContraction axes;
  ir::Expr a;
  /// The panels, then their parameters.
  ir::Exprs b;
  /// The most rows that the loops ever have.
  ir::Expr most_rows;
  /// The terms that a panel holds, of which the sum may take only a range.
  ir::Expr panel_depth;
  /// Whether a loop keeps the panels in L2, so that to prefetch them only takes up its bandwidth.
  bool stays_cached;
  ScaledRows scaled;
  ir::Expr a_scale;
};

/// Gives memory of the worker's own.
using Scratch = std::function<ir::Expr(const char* name, DType dtype, ir::Expr count)>;

void schedule_contraction(ir::Block& block, const PackedSum& sum, const Scratch& scratch,
                          RegisterTiles& tiles, const target::Cpu& cpu);

/// Stores each of `indices` in its table, for each of the rows in turn.
void fill_row_tables(ir::Block& block, const Loops& rows, const ir::Exprs& tables,
                     ir::Exprs indices);

}  // namespace plait::schedule
