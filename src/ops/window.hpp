// The geometry of sliding windows, and the operators on them beyond plain convolution and pooling.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/ops.hpp"

namespace plait::ops {

// Geometry (window.cpp).

/// How a window slides along one axis.
struct Track {
  Expr length;  ///< Of the input.
  Expr taps;
  int64_t stride = 1;
  int64_t dilation = 1;
  Expr before = 0;
  Expr after = 0;
  Expr overhang = 0;  ///< How far the last position reaches beyond `after`.
  Expr positions;
};
using Tracks = std::vector<Track>;

/// Requires sizes, steps and pads that make sense, for each of the axes of `x` after the first two.
void validate_window(Tensor x, const Window& window);
/// Validates the window, and requires that it fits.
Tracks tracks_of(Tensor x, const Window& window);
Shape positions_of(const Tracks& tracks);
Shape taps_of(const Tracks& tracks);
/// Where in the padded input a tap of the window at a position falls.
Exprs cell_of(const Tracks& tracks, const Exprs& position, const Exprs& tap);
/// `x` with all the cells that the windows reach.
Tensor padded_for(const Tracks& tracks, Tensor x, Expr fill);
/// Whether each subscript is in range.
Expr is_within(const Exprs& at, const Shape& shape);

// Pooling (pool.cpp).

Tensor sum_pool(Tensor x, const Window& window);
/// The position in all of `x` of each window's first maximum, or -1 if it covers only padding.
/// `column_major` numbers the cells of each image with its first axis fastest.
Tensor argmax_pool(Tensor x, const Window& window, bool column_major);

// Transposes (transposed.cpp): each element spreads over a window of the result.

/// The weights are [channels, output channels / groups, window...]. The windows' span is lengthened
/// by `extra`, then cropped: evenly to `size` unless that is empty, else as the window says.
Tensor conv_transpose(Tensor x, Tensor weights, const Window& window, int64_t groups,
                      const Exprs& extra, const Shape& size);
/// Adds up overlapping blocks, given as [batch, channels * taps, positions], into images.
Tensor fold_blocks(Tensor blocks, const Shape& image, const Window& window);

}  // namespace plait::ops
