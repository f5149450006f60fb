// Reading an image at points that come from a tensor. Every such read is guarded, so a point may
// be anywhere, even infinite.
#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "ops/resample.hpp"
#include "ops/scalar.hpp"
#include "ops/window.hpp"

namespace plait::ops {
namespace {

using Outside = GridSampling::Outside;

/// No image is this long, and subscripts this far out cannot overflow.
constexpr auto kFarAway = static_cast<double>(ir::kLargestSize);

Expr as_index(Expr whole) {
  return cast(ir::kIndex, clamp(cast(DType::I64, whole), -ir::kLargestSize, ir::kLargestSize));
}

/// The element that stands for a cell which may be beyond the ends.
Expr folded(Expr cell, Expr size, const GridSampling& sampling) {
  if (sampling.outside == Outside::Zeros) return cell;
  if (sampling.outside == Outside::Edge) return clamp(cell, 0, size - 1);
  const Expr period = sampling.align_corners ? 2 * (size - 1) : 2 * size;
  const Expr phase = cell % max(period, 1);
  return min(phase, period - phase - (sampling.align_corners ? 0 : 1));
}

/// The value at a point of the image that `leading` subscripts, in the type of the point.
Expr interpolate(Tensor x, const Exprs& leading, Exprs point, const GridSampling& sampling) {
  const Shape image = drop(shape_of(x), leading.size());
  const auto element = [&](Exprs cell) {
    for (size_t axis = 0; axis < cell.size(); ++axis) {
      cell[axis] = folded(cell[axis], image[axis], sampling);
    }
    return read(x, joined(leading, cell), is_within(cell, image), ir::literal(x.dtype(), 0));
  };
  for (Expr& coordinate : point) coordinate = clamp(coordinate, -kFarAway, kFarAway);
  const Filter& filter = sampling.filter;
  if (filter.is_nearest()) {
    return element(mapped(point, [](Expr coordinate) { return as_index(round(coordinate)); }));
  }
  return sum(x.context(), Shape(point.size(), 2 * filter.radius()), [&](const Exprs& tap) {
    Exprs cell;
    Expr weight = same_type(point[0], 1);
    for (size_t axis = 0; axis < point.size(); ++axis) {
      const Expr below = floor(point[axis]);
      const Expr step = tap[axis] + 1 - filter.radius();
      cell.push_back(as_index(below) + step);
      weight = weight * filter.weight(same_type(below, step) - (point[axis] - below));
    }
    return same_type(weight, element(cell)) * weight;
  });
}

/// From [-1, 1] to an axis of this size.
Expr denormalized(Expr coordinate, Expr size, const GridSampling& sampling) {
  const Expr length = same_type(coordinate, size);
  const Expr position = sampling.align_corners ? (coordinate + 1.0) * 0.5 * (length - 1.0)
                                               : ((coordinate + 1.0) * length - 1.0) * 0.5;
  if (sampling.outside != Outside::Edge) return position;
  // A point beyond the border has the border's value, however wide the filter.
  return select(abs(coordinate) > 1.0, clamp(position, 0.0, length - 1.0), position);
}

}  // namespace

Tensor grid_sample(Tensor x, Tensor grid, const GridSampling& sampling) {
  require_min_rank(x, 3);
  if (!sampling.filter.is_nearest()) require_type(x, Elements::Number);
  require_type(grid, Elements::Float, "the grid");
  require_rank(grid, x.rank(), "the grid");
  const int axes = x.rank() - 2;
  const Shape points = take(drop(grid.shape(), 1), axes);
  require_shape(grid, joined(joined({x.dim(0)}, points), {axes}), "the grid");
  const DType real =
      real_type_for(x.dtype()) == DType::F64 ? DType::F64 : real_type_for(grid.dtype());
  const Tensor values =
      compute(x.context(), joined(take(x.shape(), 2), points), [&](const Exprs& i) {
        Exprs point;
        for (int axis = 0; axis < axes; ++axis) {
          const Expr given = grid(joined(joined({i[0]}, drop(i, 2)), {axes - 1 - axis}));
          point.push_back(denormalized(cast(real, given), x.dim(2 + axis), sampling));
        }
        return interpolate(x, take(i, 2), point, sampling);
      });
  return astype(values, x.dtype());
}

Tensor affine_grid(Tensor matrices, const Shape& size, bool align_corners) {
  require_type(matrices, Elements::Float, "the matrices");
  require_rank(matrices, 3, "the matrices");
  const auto axes = static_cast<int>(size.size());
  require_shape(matrices, {matrices.dim(0), axes, axes + 1}, "the matrices");
  const DType real = real_type_for(matrices.dtype());
  const Shape shape = joined(joined({matrices.dim(0)}, size), {axes});
  return compute(matrices.context(), shape, [&](const Exprs& i) {
    const auto entry = [&](int column) { return cast(real, matrices({i[0], i.back(), column})); };
    Expr value = entry(axes);
    for (int axis = 0; axis < axes; ++axis) {
      const Expr span = align_corners ? max(size[axis] - 1, 1) : size[axis];
      const Expr coordinate = cast(real, 2 * i[1 + axis] + 1 - size[axis]) / cast(real, span);
      value = value + entry(axes - 1 - axis) * coordinate;
    }
    return cast(matrices.dtype(), value);
  });
}

Tensor deformable_conv(Tensor x, Tensor weights, const Window& window, int64_t groups,
                       const Deformation& deformation) {
  Context& context = x.context();
  const auto [offsets, gains, sets] = deformation;
  require_type(x, Elements::Float);
  require_same_type({x, weights, offsets, gains.defined() ? gains : x});
  const Tracks tracks = tracks_of(x, window);
  const int axes = x.rank() - 2;
  const Shape positions = positions_of(tracks);
  const Expr taps = product(taps_of(tracks));
  const Expr sharing = divide_evenly(context, x.dim(1), sets, "the number of channels");
  const Expr moved = product(valid_shape(context, {sets, taps}));
  require_shape(offsets, joined({x.dim(0), moved * axes}, positions), "the offsets");
  if (gains.defined()) require_shape(gains, joined({x.dim(0), moved}, positions), "the mask");
  require_shape(weights, joined(take(weights.shape(), 2), window.size), "the weights");

  // With each tap's samples as a channel, what is left is a convolution with a window of one cell.
  const DType real = real_type_for(x.dtype());
  const Tensor samples =
      compute(context, joined({x.dim(0), x.dim(1), taps}, positions), [&](const Exprs& i) {
        const auto at = [&](Expr channel) { return joined({i[0], channel}, drop(i, 3)); };
        const Expr tap = (sets == 1 ? 0 : i[1] / sharing) * taps + i[2];
        Exprs point = cell_of(tracks, drop(i, 3), unflatten(i[2], taps_of(tracks)));
        for (int axis = 0; axis < axes; ++axis) {
          point[axis] = cast(real, point[axis] - tracks[axis].before) +
                        cast(real, offsets(at(tap * axes + axis)));
        }
        const Expr sample = cast(x.dtype(), interpolate(x, take(i, 2), point, {}));
        return gains.defined() ? sample * gains(at(tap)) : sample;
      });
  const Window cell{.size = Shape(axes, 1),
                    .strides = Ints(axes, 1),
                    .dilations = Ints(axes, 1),
                    .padding = {Exprs(axes, 0), Exprs(axes, 0)}};
  return conv(reshape(samples, joined({x.dim(0), x.dim(1) * taps}, positions)),
              reshape(weights, joined({weights.dim(0), weights.dim(1) * taps}, cell.size)), cell,
              groups);
}

}  // namespace plait::ops
