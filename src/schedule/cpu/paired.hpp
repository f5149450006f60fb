// The schedule of ir/paired.hpp. A tile's rows are scaled into a copy, which makes any product a
// plain matmul. The rows that pass the test are then paired, and the others take every term plainly
// in the same pass over the panels. Kernels share both functions.
#pragma once

#include "schedule/cpu/register_tile.hpp"

namespace plait::schedule {

/// The elements that a row of that many terms takes in the copy.
ir::Expr scaled_row_size(ir::Expr terms);

/// A call that copies the rows of `whole`, a pass over all the terms of a sum.
ir::Expr scale_rows(const Pass& whole, ir::Expr copy, RegisterTiles& tiles, const target::Cpu& cpu);

struct PairedRows {
  ir::Expr copy;
  ir::Expr panels;
  /// Between the rows of the table, which is the panels' parameter.
  ir::Expr table_stride;
  /// Scratch for two i64 for each row.
  ir::Expr lists;
  /// Two i64 are left here: how many rows were paired, and how many were too large to scale. Those
  /// are still to be summed, and are now the first in the pass's tables.
  ir::Expr counts;
  /// Scratch of `widened_size` elements, for a piece of a panel that is stored in 16 bits.
  ir::Expr widened;
};

int64_t widened_size(const Pass& whole, const target::Cpu& cpu);

/// A call that multiplies the copy by some panels, of which `whole` has the first.
ir::Expr multiply_pairs(const Pass& whole, const PairedRows& rows, RegisterTiles& tiles,
                        const target::Cpu& cpu);

}  // namespace plait::schedule
