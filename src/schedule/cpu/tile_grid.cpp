#include "schedule/cpu/tile_grid.hpp"

#include <numeric>

#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule {

using namespace ir;

TileGrid::TileGrid(Tensor root, const target::Tiling& tiling) : order_(tiling.order) {
  Context& context = root.context();
  for (int dim = 0; dim < root.rank(); ++dim) {
    const Expr extent = root.dim(dim);
    const int64_t size = tiling.sizes[dim];
    Axis& axis = axes_.emplace_back(Axis{.end = extent});
    if (size == target::Tiling::kWhole || proves(extent <= size)) {
      axis.count = min(extent, 1);
    } else {
      axis.count = ceil_div(extent, size);
      axis.position = context.local("tile", kIndex, 0, axis.count);
      axis.longest = size;
      axis.begin = axis.position * size;
      // A common factor stays outside the minimum, where it shows that no vector is left over.
      const int64_t unit = std::gcd(size, extent.integer().value_or(1));
      axis.end = min((axis.position + 1) * (size / unit), extent / unit) * unit;
    }
    tasks_ = tasks_ * axis.count;
  }
  task_ = context.local("task", kIndex, 0, tasks_);
}

/// The tasks over which the first `rank` axes of the order stay put.
Expr TileGrid::tasks_within(size_t rank) const {
  Expr tasks = 1;
  for (int axis : std::span(order_).subspan(rank)) {
    if (axes_[axis].longest > 0) tasks = tasks * axes_[axis].count;
  }
  return tasks;
}

For TileGrid::task_loop() const {
  For loop{.var = task_, .begin = 0, .end = tasks_, .kind = For::Kind::Thread};
  for (size_t rank = 0; rank < order_.size(); ++rank) {
    const Axis& axis = axes_[order_[rank]];
    if (axis.longest > 0)
      loop.body.emplace_back(Let{axis.position, task_ / tasks_within(rank + 1) % axis.count});
  }
  return loop;
}

Window TileGrid::window(const fuse::Span& span, Expr axis) const {
  const Expr extent = extent_of(axis);
  if (span.is_whole() || axes_[span.axis].longest == 0) return {{axis, 0, extent}, 0, extent};

  const Axis& tile = axes_[span.axis];
  const Expr first = (tile.begin * span.stride + span.low) / span.divisor;
  const Expr last = ((tile.end - 1) * span.stride + span.high) / span.divisor;
  const int64_t reach = (tile.longest - 1) * span.stride + span.high - span.low;
  const bool is_aligned =
      tile.longest * span.stride % span.divisor == 0 && span.low % span.divisor == 0;
  const int64_t capacity = (is_aligned ? reach / span.divisor : ceil_div(reach, span.divisor)) + 1;
  return {{axis, max(first, 0), min(last + 1, extent)}, first, capacity};
}

Expr TileGrid::reuse_key(const fuse::Stage& stage) const {
  size_t rank = 0;
  for (const fuse::Span& span : stage.spans) {
    if (span.is_whole() || axes_[span.axis].longest == 0) continue;
    rank = std::max<size_t>(rank, position_of(order_, span.axis) + 1);
  }
  return tasks_within(rank) == Expr(1) ? Expr() : task_ / tasks_within(rank);
}

}  // namespace plait::schedule
