#include "schedule/cpu/tile_grid.hpp"

#include <numeric>
#include <utility>

#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

bool divides(int64_t size, Expr extent) {
  return size != target::Tiling::kWhole && !proves(extent <= size);
}

}  // namespace

bool can_shrink(Tensor root, const target::Tiling& tiling, const target::Tiling& smaller) {
  for (int dim = 0; dim < root.rank(); ++dim) {
    const Expr extent = root.dim(dim);
    const int64_t size = tiling.sizes[dim];
    if (smaller.sizes[dim] > size) return false;
    if (divides(smaller.sizes[dim], extent) && !divides(size, extent) && !extent.is_literal())
      return false;
  }
  return smaller.order == tiling.order;
}

TileGrid::TileGrid(Tensor root, const target::Tiling& tiling, const fuse::SizeCase& smaller,
                   const std::vector<target::Cut>& cuts)
    : order_(tiling.order), is_smaller_(smaller.condition) {
  Context& context = root.context();
  for (int dim = 0; dim < root.rank(); ++dim) {
    const Expr extent = root.dim(dim);
    const int64_t least = smaller.tiling.sizes[dim];
    Axis& axis = axes_.emplace_back(Axis{.end = extent});
    if (!divides(least, extent)) {
      axis.count = min(extent, 1);
    } else {
      axis.is_always_cut = divides(tiling.sizes[dim], extent);
      axis.longest = axis.is_always_cut ? tiling.sizes[dim] : extent.bits();
      const int64_t most = axis.is_always_cut ? axis.longest : round_up(axis.longest, least);
      axis.unit = extent.is_literal() ? std::gcd(least, most) : cuts[dim].multiple;
      axis.count = select(is_smaller_, ceil_div(extent, least), ceil_div(extent, most));
      // A symbolic extent is shared out evenly, or its last tile might be nearly empty.
      Expr units = extent.is_literal() ? select(is_smaller_, least / axis.unit, most / axis.unit)
                                       : ceil_div(ceil_div(extent, axis.unit), max(axis.count, 1));
      if (!units.is_literal()) {
        const Expr named = context.local("size", kIndex, 1, most / axis.unit + 1);
        sizes_.emplace_back(Let{named, std::exchange(units, named)});
      }
      axis.position = context.local("tile", kIndex, 0, axis.count);
      axis.begin = axis.position * units * axis.unit;
      // A common factor stays outside the minimum, where it shows that no vector is left over.
      const int64_t common = std::gcd(axis.unit, extent.integer().value_or(1));
      axis.end = min((axis.position + 1) * units * (axis.unit / common), extent / common) * common;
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
  For loop{.var = task_, .begin = 0, .end = tasks_, .body = sizes_, .kind = For::Kind::Thread};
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
      tile.unit * span.stride % span.divisor == 0 && span.low % span.divisor == 0;
  const int64_t capacity = (is_aligned ? reach / span.divisor : ceil_div(reach, span.divisor)) + 1;
  return {{axis, max(first, 0), min(last + 1, extent)}, first, capacity};
}

Expr TileGrid::reuse_key(const fuse::Stage& stage) const {
  const auto tasks_that_share = [&](bool is_smaller) {
    size_t rank = 0;
    for (const fuse::Span& span : stage.spans) {
      if (span.is_whole()) continue;
      if (is_smaller ? axes_[span.axis].longest > 0 : axes_[span.axis].is_always_cut)
        rank = std::max<size_t>(rank, position_of(order_, span.axis) + 1);
    }
    return tasks_within(rank);
  };
  const Expr tasks = select(is_smaller_, tasks_that_share(true), tasks_that_share(false));
  return tasks == Expr(1) ? Expr() : task_ / tasks;
}

}  // namespace plait::schedule
