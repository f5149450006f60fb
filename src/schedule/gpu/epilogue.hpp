// Where a group's tile of results is, and writing it: what products and attention have in common.
#pragma once

#include "schedule/gpu/tile.hpp"
#include "schedule/gpu/work.hpp"

namespace plait::schedule::gpu {

struct TilePlace {
  ir::Substitution batch;
  ir::Exprs rows, columns;  ///< The axes.
  /// The tile's corner is these multiples of its sides.
  ir::Expr row_tile, column_tile;
  ir::Expr first_row, first_column;
};

/// The tile that has that number.
TilePlace place_tile(Writer& out, ir::Expr number, const ir::Exprs& batch, const ir::Exprs& rows,
                     int tile_rows, const ir::Exprs& columns, int tile_columns);

/// The steps of `depth` positions that the group's part of the fold takes.
struct Steps {
  ir::Expr first;
  ir::Expr count;
};
Steps steps_of(Writer& out, const Work& work, const ir::Substitution& batch, int depth);

/// The work's writes, for `row_slots` of the thread's rows from `first_slot` on. `results` gives
/// the fold's, by a row slot counted from there and a column slot.
void write_tile(Writer& out, const Work& work, const TilePlace& place, const Multiplier& multiplier,
                ir::Expr first_slot, int row_slots,
                const std::function<ir::Exprs(ir::Expr, ir::Expr)>& results);

/// The shared memory that `write_staged` needs.
int staging_bytes(const Tile& tile);
/// The work's writes, for an instruction's sums that `compute` gives. They pass through `scratch`,
/// which that may use too, so that each thread gets whole runs of them, whichever way the results
/// lie.
void write_staged(Writer& out, const Work& work, const TilePlace& place, const Tile& tile,
                  ir::Expr scratch, const std::function<Tuples()>& compute);

}  // namespace plait::schedule::gpu
