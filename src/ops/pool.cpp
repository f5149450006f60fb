// Pooling. A window loses the taps that never fall on the input. If what is left overlaps its
// neighbours much, it is taken one axis at a time, and along an axis it is made of shorter windows,
// which neighbours share. Nothing is ever taken back out of a sum, so each result sees only its own
// cells.
#include <algorithm>
#include <cmath>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/window.hpp"

namespace plait::ops {
namespace {

/// While no more windows than this share a cell, each is folded afresh.
constexpr int64_t kMostOverlap = 16;
/// The most short windows that make up the next longer one.
constexpr int64_t kMostParts = 6;

struct Fold {
  ir::Op op;
  Expr identity;
};

/// Without the taps that fall only on padding, at any position.
Track trimmed(Track track) {
  if (track.before + track.after + track.overhang == Expr(0)) return track;
  const Expr travel = max(track.positions - 1, 0) * track.stride;
  const Expr first = clamp(ceil_div(track.before - travel, track.dilation), 0, track.taps - 1);
  const Expr end = min(ceil_div(track.before + track.length, track.dilation), track.taps);
  const Expr taps = max(end - first, 1);
  // A window of a fixed size is unrolled or cut up, which gains more unless it hardly moves.
  const bool is_better_fixed =
      proves(track.taps <= kMostOverlap) ||
      (track.taps.is_literal() && track.taps.bits() > kMostOverlap * track.stride &&
       !proves(track.positions <= 1));
  if (taps == track.taps || (!taps.is_literal() && is_better_fixed)) return track;
  track.taps = taps;
  track.before = track.before - first * track.dilation;
  track.after = travel + (taps - 1) * track.dilation + 1 - track.before - track.length;
  track.overhang = 0;
  return track;
}

/// How many windows share a cell; 1 if that is not known.
int64_t overlap_of(const Track& track) {
  const int64_t overlap = ceil_div(track.taps.integer().value_or(1), track.stride);
  return std::min(overlap, track.positions.integer().value_or(overlap));
}

Tensor pool_afresh(Tensor x, const Tracks& tracks, Fold fold) {
  const Tensor padded = padded_for(tracks, x, fold.identity);
  return compute(x.context(), joined(take(x.shape(), 2), positions_of(tracks)),
                 [&](const Exprs& i) {
                   return reduce(x.context(), fold.op, taps_of(tracks), [&](const Exprs& tap) {
                     return padded(joined(take(i, 2), cell_of(tracks, drop(i, 2), tap)));
                   });
                 });
}

/// Tracks that leave all of `x` as it is, but for one axis.
Tracks only_along(Tensor x, int axis, const Track& track) {
  Tracks tracks = mapped(drop(shape_of(x), 2), [](Expr length) {
    return Track{.length = length, .taps = 1, .positions = length};
  });
  tracks[axis - 2] = track;
  return tracks;
}

/// Windows of a few cells are folded at every cell, then windows of a few of those, and so on. The
/// whole window is a few of each length.
Tensor pool_in_levels(Tensor x, int axis, const Track& track, Fold fold) {
  struct Part {
    Tensor level;
    int64_t offset;
  };
  const auto joined_parts = [&](const std::vector<Part>& parts, Expr count, int64_t stride) {
    return compute(x.context(), replaced(x.shape(), axis, count), [&](const Exprs& i) {
      Expr total;
      for (const auto& [level, offset] : parts) {
        const Expr part = level(replaced(i, axis, i[axis] * stride + offset));
        total = total.defined() ? apply(fold.op, {total, part}) : part;
      }
      return total;
    });
  };

  Tensor level = padded_for(only_along(x, axis, track), x, fold.identity);
  int64_t taps = track.taps.bits();
  int64_t step = track.dilation;
  std::vector<Part> window;
  while (taps > kMostParts) {
    const int64_t group = std::min(static_cast<int64_t>(std::sqrt(taps)), kMostParts);
    for (; taps % group != 0; --taps) window.push_back({level, (taps - 1) * step});
    std::vector<Part> parts;
    for (int64_t n = 0; n < group; ++n) parts.push_back({level, n * step});
    level = joined_parts(parts, max(level.dim(axis) - (group - 1) * step, 0), 1);
    taps /= group;
    step *= group;
  }
  for (int64_t n = 0; n < taps; ++n) window.push_back({level, n * step});
  return joined_parts(window, track.positions, track.stride);
}

Tensor pool(Tensor x, const Tracks& given, Fold fold) {
  const Tracks tracks = mapped(given, trimmed);
  double overlap = 1;
  for (const Track& track : tracks) overlap *= static_cast<double>(overlap_of(track));
  if (overlap <= kMostOverlap) return pool_afresh(x, tracks, fold);

  Tensor y = fold.op == ir::Op::Add ? in_accumulator_type(x) : x;
  fold.identity = ir::literal(y.dtype(), fold.identity);
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Track& track = tracks[axis - 2];
    y = overlap_of(track) > kMostParts ? pool_in_levels(y, axis, track, fold)
                                       : pool_afresh(y, only_along(y, axis, track), fold);
  }
  return astype(y, x.dtype());
}

/// How many taps of the window at a position fall on the input, or on that and its padding.
Expr taps_inside(const Track& track, Expr position, bool count_padding) {
  const Expr begin = count_padding ? 0 : track.before;
  const Expr end = track.before + track.length + (count_padding ? track.after : 0);
  const auto taps_before = [&](Expr cell) {
    return clamp(ceil_div(cell - position * track.stride, track.dilation), 0, track.taps);
  };
  const bool may_leave = track.overhang != Expr(0) || (!count_padding && track.after != Expr(0));
  return (may_leave ? taps_before(end) : track.taps) - taps_before(begin);
}

}  // namespace

Tensor max_pool(Tensor x, const Window& window) {
  require_type(x, Elements::Number);
  return pool(x, tracks_of(x, window), {ir::Op::Max, ir::lowest(x.dtype())});
}

Tensor average_pool(Tensor x, const Window& window, bool count_padding) {
  require_type(x, Elements::Float);
  const Tracks tracks = tracks_of(x, window);
  const Tensor count = compute(x.context(), positions_of(tracks), [&](const Exprs& position) {
    Expr cells = 1;
    for (size_t axis = 0; axis < tracks.size(); ++axis) {
      cells = cells * taps_inside(tracks[axis], position[axis], count_padding);
    }
    return cast(x.dtype(), cells);
  });
  return map(sum_pool(x, window), count, std::divides<>());
}

Tensor argmax_pool(Tensor x, const Window& window, bool column_major) {
  require_type(x, Elements::Number);
  Context& context = x.context();
  const Tracks tracks = mapped(tracks_of(x, window), trimmed);
  const Shape image = drop(shape_of(x), 2);
  const Tensor top = max_pool(x, window);
  const Expr nowhere = ir::highest(DType::I64);
  const Tensor first = compute(context, top.shape(), [&](const Exprs& i) {
    return reduce(context, ir::Op::Min, taps_of(tracks), [&](const Exprs& tap) {
      Exprs cell = cell_of(tracks, drop(i, 2), tap);
      for (size_t axis = 0; axis < cell.size(); ++axis)
        cell[axis] = cell[axis] - tracks[axis].before;
      const Expr inside = is_within(cell, image);
      const Expr value = read(x, joined(take(i, 2), cell), inside, ir::lowest(x.dtype()));
      const Expr is_top = inside & (eq(value, top(i)) | is_nan(value));
      return select(is_top, cast(DType::I64, flatten(cell, image)), nowhere);
    });
  });
  return compute(context, top.shape(), [&](const Exprs& i) {
    Expr cell = cast(ir::kIndex, min(first(i), ir::kLargestSize));
    if (column_major) {
      const Exprs at = unflatten(cell, image);
      cell = ir::flatten({at.rbegin(), at.rend()}, {image.rbegin(), image.rend()});
    }
    const Expr position = (i[0] * x.dim(1) + i[1]) * product(image) + cell;
    return select(eq(first(i), nowhere), -1, position);
  });
}

Tensor sum_pool(Tensor x, const Window& window) {
  require_type(x, Elements::Number);
  return pool(x, tracks_of(x, window), {ir::Op::Add, ir::literal(x.dtype(), 0)});
}

}  // namespace plait::ops
