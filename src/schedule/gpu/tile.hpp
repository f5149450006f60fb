// How a group multiplies two tiles that are in shared memory, with fused multiply-adds or with a
// matrix instruction. Either way a thread's sums are some rows by some columns of the result.
#pragma once

#include "fuse/gpu/panel.hpp"
#include "schedule/gpu/lanes.hpp"
#include "schedule/gpu/tuples.hpp"

namespace plait::schedule::gpu {

/// A target::TileShape, as one product takes it.
struct Tile {
  int rows;
  int columns;
  int depth;
  /// How threads share out the columns, rows and depth; or with an instruction, how subgroups do.
  Grid grid;
  const target::MatrixInstruction* instruction = nullptr;
  /// The steps of the operands that shared memory holds, if they arrive asynchronously.
  int buffers = 2;
  /// See ir::multiply_panels, which leaves the sums as the instruction would.
  bool uses_wgmma = false;

  int threads(const target::Gpu& gpu) const {
    return grid.stride(2) * grid.extents[2] * (instruction != nullptr ? gpu.subgroup : 1);
  }
};

using fuse::Panel;

class Multiplier {
 public:
  Multiplier(Writer& out, const Tile& tile);

  int row_slots() const { return row_slots_; }
  int column_slots() const { return column_slots_; }
  /// The column slots come in runs of this many neighbouring columns.
  int column_run() const { return column_run_; }
  /// The consecutive threads that have the same rows, if the tile is one subgroup across.
  int row_team() const;

  /// Where in the tile a slot is.
  ir::Expr row(ir::Expr slot) const;
  ir::Expr column(ir::Expr slot) const;
  /// Where among the thread's sums.
  ir::Expr position(ir::Expr row_slot, ir::Expr column_slot) const;

  Tuples zeros(DType dtype, const char* name) const;
  void multiply(const Tuples& sums, const Panel& a, const Panel& b, ir::Expr buffer = 0) const;
  /// Whether the sums of a tile as wide as this one is deep can be its `a` where they are.
  static bool takes_sums(const Tile& tile);
  void multiply(const Tuples& sums, const Tuples& a, const Panel& b) const;
  /// Puts the sums in shared memory, in a buffer for each share of the depth.
  void store(const Tuples& sums, const Panel& a) const;

 private:
  /// The thread's or its subgroup's coordinate in the grid.
  ir::Expr coordinate(int axis) const;
  ir::Expr lane() const { return out_.thread() % out_.gpu().subgroup; }
  void by_threads(const Tuples& sums, const Panel& a, const Panel& b, ir::Expr buffer) const;
  /// Gives the subgroup's fragments of `a` for the step that starts at a depth.
  using Fragments = std::function<ir::Expr(ir::Expr)>;
  void by_instruction(const Tuples& sums, const Fragments& a, const Panel& b,
                      ir::Expr buffer) const;
  void by_panels(const Tuples& sums, const Panel& a, const Panel& b, ir::Expr buffer) const;
  ir::Expr fragments(const Panel& panel, bool is_a, ir::Expr buffer, ir::Expr depth) const;

  Writer& out_;
  Tile tile_;
  int row_slots_;
  int column_slots_;
  int row_run_;
  int column_run_;
};

}  // namespace plait::schedule::gpu
