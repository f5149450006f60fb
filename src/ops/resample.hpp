// Operators that read an image between its elements, whose centres lie at whole coordinates.
#pragma once

#include <cstdint>

#include "ops/ops.hpp"

namespace plait::ops {

// Resizing (resize.cpp).

/// All but the last two take the nearest element. CeilIfShrunk is Floor on an axis that grows.
enum class Method : uint8_t {
  Floor,
  Ceil,
  CeilIfShrunk,
  HalfDown,
  HalfUp,
  HalfEven,
  Linear,
  Cubic
};

/// How elements are weighed by their distance from a point.
struct Filter {
  Method method = Method::Linear;
  double slope = -0.75;  ///< Of the cubic, at a distance of 1.

  bool is_nearest() const { return method < Method::Linear; }
  /// The distance from which the weight is 0.
  int radius() const { return method == Method::Cubic ? 2 : 1; }
  Expr weight(Expr offset) const;
};

/// f32, or f64 if that would lose digits of these elements.
DType real_type_for(DType dtype);

/// `numerator / denominator`, both indices.
struct Ratio {
  Expr numerator;
  Expr denominator;
};
/// The simplest ratio that rounds to a positive `value`: 7 / 10 for 0.7f.
Ratio ratio_of(float value);
/// The nearest multiple of 2^-24 to a float.
Ratio fixed_point(Expr value);

struct Resampling {
  /// Which points of the input and the result coincide.
  enum class Align : uint8_t {
    Edges,         ///< The outer edges of the first elements.
    EdgesOrFirst,  ///< Likewise, but a result of size 1 is the first element.
    Middles,       ///< The middles of the two axes.
    Firsts,        ///< The centres of the first elements.
    FirstAndEdge,  ///< The centre of the input's first, and the outer edge of the result's.
    Corners,       ///< The centres of the first elements, and those of the last.
    Crop,          ///< The ends of a crop, and the centres of the result's first and last.
  };

  Filter filter;
  Align align = Align::Edges;
  bool antialias = false;        ///< Whether shrinking widens the filter.
  bool exclude_outside = false;  ///< Whether to leave out taps beyond the ends, or repeat the ends.
  double fill = 0;               ///< For where a crop leaves the input.
};
/// The axis gets `size` elements, `scale` of them for each of the input's.
struct ResizedAxis {
  int axis = 0;
  Expr size;
  Ratio scale;
  /// For Align::Crop: f64s, from 0 at the first element to 1 at the last.
  Expr crop_begin = 0.0;
  Expr crop_end = 1.0;
};
/// Interpolated integers are rounded, and saturate.
Tensor resize(Tensor x, const std::vector<ResizedAxis>& axes, const Resampling& resampling);

// Sampling at given points (sample.cpp), in images of [batch, channels, ...].

struct GridSampling {
  /// What lies beyond the image.
  enum class Outside : uint8_t { Zeros, Edge, Mirror };

  Filter filter;
  Outside outside = Outside::Zeros;
  /// Whether -1 and 1 are the centres of the outermost elements, or their outer edges.
  bool align_corners = false;
};
/// The grid is [batch, points..., coordinates], with the coordinate along the last axis first.
Tensor grid_sample(Tensor x, Tensor grid, const GridSampling& sampling);
/// The grid of an image of this size, transformed by matrices of [batch, axes, axes + 1].
Tensor affine_grid(Tensor matrices, const Shape& size, bool align_corners);

/// How a convolution's taps are moved and scaled at each position, for each group of channels.
struct Deformation {
  Tensor offsets;  ///< [batch, groups * taps * axes, positions...]
  Tensor gains;    ///< [batch, groups * taps, positions...], or undefined.
  int64_t groups = 1;
};
Tensor deformable_conv(Tensor x, Tensor weights, const Window& window, int64_t groups,
                       const Deformation& deformation);

// Pooling over regions (regions.cpp), into [regions, channels, rows, columns].

struct Regions {
  Tensor boxes;   ///< [regions, 4]: left, top, right and bottom.
  Tensor images;  ///< For each, its position in the batch.
  double scale = 1;
  Shape bins;  ///< The rows and the columns that each is cut into.
};
struct RegionSampling {
  int64_t samples = 0;     ///< Along each axis of a bin; if 0, about one for each element.
  bool half_pixel = true;  ///< Whether whole coordinates of a box are edges, rather than centres.
  bool take_max = false;   ///< Whether to take the largest weighted tap, rather than the mean.
};
Tensor region_align(Tensor x, const Regions& regions, const RegionSampling& sampling);
/// Boxes are rounded to elements, and include their far ends. An empty bin gives 0.
Tensor region_max_pool(Tensor x, const Regions& regions);

}  // namespace plait::ops
