#include "schedule/cpu/tile_grid.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "base/support.hpp"
#include "fuse/cpu/bounds.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

bool divides(int64_t size, Expr extent) {
  return size != target::Tiling::kWhole && !proves(extent <= size);
}

bool is_followed_exactly(const fuse::Kernel& kernel, int axis) {
  return std::ranges::all_of(kernel.stages, [&](const fuse::Stage& stage) {
    return std::ranges::all_of(
        stage.spans, [&](const fuse::Span& span) { return span.axis != axis || span.is_exact(); });
  });
}

/// Whether a tile of the same volume does, however that is shared between two of the kernel's axes.
bool may_trade(const fuse::Kernel& kernel, int outer, int inner) {
  for (const fuse::Stage& stage : kernel.stages) {
    const auto follow = [&](int axis) {
      return std::ranges::count(stage.spans, axis, &fuse::Span::axis);
    };
    if (follow(outer) > follow(inner)) return false;
    const auto c = as_packed(stage.tensor);
    for (size_t dim = 0; dim < stage.spans.size(); ++dim) {
      if (stage.spans[dim].axis != outer && stage.spans[dim].axis != inner) continue;
      if (dim + 1 == stage.spans.size() || (c && !contains(c->rows, stage.tensor.axes()[dim])))
        return false;
    }
  }
  return is_followed_exactly(kernel, outer) && is_followed_exactly(kernel, inner);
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

std::vector<TileGrid::Growth> TileGrid::lend_rows(const fuse::Kernel& kernel,
                                                  const target::Tiling& tiling,
                                                  const target::Tiling& smaller) {
  const Tensor root = kernel.root();
  std::vector<Growth> growth(root.rank());
  int inner = -1;
  for (int outer = root.rank() - 2; outer >= 0; --outer) {
    if (root.dim(outer).is_literal() || !divides(tiling.sizes[outer], root.dim(outer))) continue;
    if (inner >= 0 && may_trade(kernel, outer, inner)) {
      const Expr most = growth[inner].most * tiling.sizes[inner];
      const Expr least = growth[inner].least * std::min(smaller.sizes[inner], tiling.sizes[inner]);
      const Expr rows = max(root.dim(inner), 1);
      growth[outer] = {max(most / rows, 1), max(least / rows, 1)};
      axes_[inner].capacity = min(most, rows);
      axes_[outer].capacity = growth[outer].most * tiling.sizes[outer];
      axes_[inner].is_traded = axes_[outer].is_traded = true;
    }
    inner = outer;
  }
  return growth;
}

std::vector<TileGrid::Growth> TileGrid::fill_tasks(const fuse::Kernel& kernel,
                                                   const target::Tiling& tiling,
                                                   const target::Tiling& smaller) {
  constexpr int64_t kFewestPoints = 4096;
  /// A tile with this many for each position along its open axes is never far too small.
  constexpr int64_t kEnoughFixedPoints = 128;
  const Tensor root = kernel.root();
  std::vector<Growth> growth(root.rank());
  const fuse::Stage heaviest = std::ranges::max(kernel.stages, {}, [](const fuse::Stage& stage) {
    return hinted(volume(loop_axes(stage.tensor)));
  });
  const Exprs axes = loop_axes(heaviest.tensor);
  Exprs lengths;
  std::vector<std::pair<int, size_t>> growing;  // The kernel's axes, and the stage's.
  for (size_t dim = 0; dim < axes.size(); ++dim) {
    const Expr extent = extent_of(axes[dim]);
    const int own = dim < heaviest.spans.size() ? heaviest.spans[dim].axis : fuse::Span::kWhole;
    const bool is_cut = own != fuse::Span::kWhole && divides(smaller.sizes[own], extent);
    lengths.push_back(is_cut ? min(extent, smaller.sizes[own]) : extent);
    if (is_cut && !extent.is_literal() && !root.dim(own).is_literal() &&
        is_followed_exactly(kernel, own) && divides(tiling.sizes[own], extent))
      growing.emplace_back(own, dim);
  }
  const Exprs fixed = filtered(lengths, std::mem_fn(&Expr::is_literal));
  if (lengths.size() - fixed.size() < 2 || product(fixed).bits() >= kEnoughFixedPoints)
    return growth;
  for (const auto& [own, dim] : std::views::reverse(growing)) {
    const Expr factor =
        dim + 1 == axes.size() ? 1 : max(kFewestPoints / max(product(lengths), 1), 1);
    const Expr size = factor * smaller.sizes[own];
    growth[own] = {ceil_div(size, tiling.sizes[own]), factor};
    axes_[own].capacity = min(growth[own].most * tiling.sizes[own], root.dim(own));
    lengths[dim] = min(root.dim(own), size);
  }
  return growth;
}

TileGrid::TileGrid(const fuse::Kernel& kernel, const target::Tiling& tiling,
                   const fuse::SizeCase& smaller, int threads)
    : axes_(kernel.root().rank()), order_(tiling.order), is_smaller_(smaller.condition) {
  const Tensor root = kernel.root();
  Context& context = root.context();
  const std::vector<target::Cut> cuts = fuse::allowed_cuts(kernel.stages).value();
  const bool has_product = std::ranges::any_of(
      kernel.stages, [](const fuse::Stage& stage) { return as_packed(stage.tensor).has_value(); });
  const std::vector<Growth> growth = has_product ? lend_rows(kernel, tiling, smaller.tiling)
                                                 : fill_tasks(kernel, tiling, smaller.tiling);
  const auto most_of = [&](int dim) {
    const Axis& axis = axes_[dim];
    return axis.is_always_cut ? axis.longest : round_up(axis.longest, smaller.tiling.sizes[dim]);
  };
  for (int dim = 0; dim < root.rank(); ++dim) {
    const Expr extent = root.dim(dim);
    const int64_t least = smaller.tiling.sizes[dim];
    Axis& axis = axes_[dim];
    axis.end = extent;
    axis.count = min(extent, 1);
    if (!divides(least, extent)) continue;
    axis.is_always_cut = divides(tiling.sizes[dim], extent);
    axis.longest = axis.is_always_cut ? tiling.sizes[dim] : extent.bits();
    axis.unit = extent.is_literal() ? std::gcd(least, most_of(dim)) : cuts[dim].multiple;
    axis.count = select(is_smaller_, ceil_div(extent, growth[dim].least * least),
                        ceil_div(extent, growth[dim].most * most_of(dim)));
  }
  if (has_product) occupy(threads);
  for (int dim = 0; dim < root.rank(); ++dim) {
    Axis& axis = axes_[dim];
    tasks_ = tasks_ * axis.count;
    if (axis.longest == 0) continue;
    const Expr extent = root.dim(dim);
    const int64_t most = most_of(dim) / axis.unit;
    // A symbolic extent is shared out evenly, or its last tile might be nearly empty.
    Expr units = extent.is_literal()
                     ? select(is_smaller_, smaller.tiling.sizes[dim] / axis.unit, most)
                     : ceil_div(ceil_div(extent, axis.unit), max(axis.count, 1));
    if (!units.is_literal()) {
      const Expr named = context.local("size", kIndex, 1, growth[dim].most * most + 1);
      sizes_.emplace_back(Let{named, std::exchange(units, named)});
    }
    axis.position = context.local("tile", kIndex, 0, axis.count);
    axis.begin = axis.position * units * axis.unit;
    // A common factor stays outside the minimum, where it shows that no vector is left over.
    const int64_t common = std::gcd(axis.unit, extent.integer().value_or(1));
    axis.end = min((axis.position + 1) * units * (axis.unit / common), extent / common) * common;
  }
  task_ = context.local("task", kIndex, 0, tasks_);
}

/// Where the tiles turn out fewer than the threads, the longest open axis is cut further.
void TileGrid::occupy(int threads) {
  Axis* longest = nullptr;
  Expr tasks = 1;
  for (Axis& axis : axes_) {
    tasks = tasks * axis.count;
    if (axis.longest > 0 && !axis.end.is_literal() &&
        (longest == nullptr || hinted(axis.end) >= hinted(longest->end)))
      longest = &axis;
  }
  if (longest == nullptr || threads == 1) return;
  const Expr units = ceil_div(longest->end, longest->unit);
  const Expr wanted = longest->count * max(threads / max(tasks, 1), 1);
  longest->count = ceil_div(units, max(ceil_div(units, max(wanted, 1)), 1));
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
  if (span.is_whole() || axes_[span.axis].longest == 0)
    return {{axis, 0, extent}, 0, extent, extent};

  const Axis& tile = axes_[span.axis];
  const Expr first = (tile.begin * span.stride + span.low) / span.divisor;
  const Expr last = ((tile.end - 1) * span.stride + span.high) / span.divisor;
  const int64_t reach = (tile.longest - 1) * span.stride + span.high - span.low;
  const bool is_aligned =
      tile.unit * span.stride % span.divisor == 0 && span.low % span.divisor == 0;
  const int64_t capacity = (is_aligned ? reach / span.divisor : ceil_div(reach, span.divisor)) + 1;
  const Expr actual = tile.capacity.defined() ? tile.capacity : capacity;
  return {{axis, max(first, 0), min(last + 1, extent)},
          first,
          actual,
          tile.is_traded ? capacity : actual};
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
