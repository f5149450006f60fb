// Brings an operand's tiles into shared memory. The operand is any formula, so padding, casts and
// convolution's windows cost no pass of their own, and no test is left for the multiplication.
#pragma once

#include "ir/traverse.hpp"
#include "schedule/gpu/tile.hpp"

namespace plait::schedule::gpu {

using fuse::Operand;

/// The layout in which the tile's multiplier wants the operand, which covers that side of it.
Panel panel_for(const Operand& operand, int side, const Tile& tile, const target::Gpu& gpu);

/// A load takes two calls, so that memory's latency passes while the last tile is multiplied.
/// Beyond the side's end, a tile repeats elements. Beyond the depth's, it has zeros.
class Loader {
 public:
  /// Allocates the panel, `buffers` times over, unless it has a pointer.
  Loader(Writer& out, const Operand& operand, const Panel& panel, int buffers);

  const Panel& panel() const { return panel_; }
  /// If so, `start` goes straight to shared memory, and the caller commits and awaits the copies.
  bool is_async() const { return is_async_; }

  /// Starts on the tile at those multiples of the panel's side and depth.
  void start(ir::Expr side_tile, ir::Expr depth_tile, ir::Expr buffer) const;
  /// Writes what `start` has fetched into registers.
  void finish(ir::Expr buffer) const;

  /// Whether a loader would be asynchronous.
  static bool can_be_async(Writer& out, const Operand& operand, const Panel& panel);

 private:
  using Run = std::function<void(const Lanes&, ir::Expr held, ir::Expr side, ir::Expr depth)>;
  Loader(Writer& out, const Operand& operand, const Panel& panel);
  /// Runs `body` on each run of the tile that is this thread's, with its first element's place.
  void for_runs(const Run& body) const;
  ir::Expr element(const Lanes& lanes, ir::Expr side, ir::Expr depth) const;
  ir::Expr index(const Lanes& lanes, ir::Expr buffer, ir::Expr side, ir::Expr depth) const;

  Writer& out_;
  Operand operand_;
  Panel panel_;
  bool runs_along_depth_;
  int width_;
  int passes_;
  bool is_async_ = false;
  ir::Expr held_;
};

}  // namespace plait::schedule::gpu
