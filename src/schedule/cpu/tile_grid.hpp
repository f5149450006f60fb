// The tiles of a kernel, as expressions in the number of a task.
//
// A product's tile needs its rows, whichever axes they come from. So where an open axis of rows
// turns out shorter than its tile, it lends the rest to the open axis outside it: tiles of 1 x 64
// become 64 x 1 for a thousand steps of one sample. Other tiles grow likewise, until they have
// enough elements to be worth a task.
#pragma once

#include <vector>

#include "fuse/cpu/tilings.hpp"
#include "schedule/nest.hpp"

namespace plait::schedule {

/// One dimension of a stage, within one tile.
struct Window {
  Loop loop;
  /// No tile's loop starts before `origin` or ends after `origin + capacity`, and the capacity is
  /// the same for all.
  ir::Expr origin;
  ir::Expr capacity;
  /// Over all the dimensions of a stage, the product of these is at least that of the capacities.
  ir::Expr share;
};

/// Whether one grid, and so one function, serves both tilings, with sizes chosen as it runs.
bool can_shrink(ir::Tensor root, const target::Tiling& tiling, const target::Tiling& smaller);

class TileGrid {
 public:
  /// Where the condition of `smaller` holds, the tiles are those instead: see `can_shrink`.
  TileGrid(const fuse::Kernel& kernel, const target::Tiling& tiling, const fuse::SizeCase& smaller,
           int threads);

  /// The thread loop over all tiles. Its body so far names the tile's position on each axis.
  ir::For task_loop() const;
  ir::Expr task() const { return task_; }

  /// What `span` needs of an axis of some stage.
  Window window(const fuse::Span& span, ir::Expr axis) const;

  /// An index that stays the same over the consecutive tasks that need the same part of a stage;
  /// undefined if every task needs its own.
  ir::Expr reuse_key(const fuse::Stage& stage) const;

 private:
  struct Axis {
    ir::Expr count = 1;  ///< Of tiles.
    ir::Expr position = 0;
    ir::Expr begin = 0;
    ir::Expr end;
    int64_t longest = 0;         ///< 0 if it is not cut.
    int64_t unit = 0;            ///< Every tile begins at a multiple of this.
    bool is_always_cut = false;  ///< And not just into the smaller tiles.
    ir::Expr capacity;           ///< If it lends or grows: the longest that a tile then is.
    bool is_traded = false;      ///< Whether the tile's volume stays as it was all the same.
  };
  /// By what factor the larger and the smaller tiles are longer than their tilings say.
  struct Growth {
    ir::Expr most = 1;
    ir::Expr least = 1;
  };

  std::vector<Growth> lend_rows(const fuse::Kernel& kernel, const target::Tiling& tiling,
                                const target::Tiling& smaller);
  std::vector<Growth> fill_tasks(const fuse::Kernel& kernel, const target::Tiling& tiling,
                                 const target::Tiling& smaller);
  void occupy(int threads);
  ir::Expr tasks_within(size_t rank) const;

  std::vector<Axis> axes_;
  std::vector<int> order_;
  ir::Expr tasks_ = 1;
  ir::Expr task_;
  ir::Expr is_smaller_;
  ir::Block sizes_;  ///< Names those that are chosen at run time.
};

}  // namespace plait::schedule
