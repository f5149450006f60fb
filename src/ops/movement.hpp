// Rearrangements for those who have already settled their axes and bounds. Here axes count from the
// front, and positions must be in range.
#pragma once

#include <vector>

#include "ops/ops.hpp"

namespace plait::ops {

/// `count` positions along an axis, `step` apart.
struct Stride {
  Expr first;
  Expr count;
  int64_t step = 1;
};
/// What slices take of each axis of `x`. Their bounds may read tensors, and then so do the strides.
std::vector<Stride> strides_of(Tensor x, const std::vector<Slice>& slices);
Tensor strided(Tensor x, const std::vector<Stride>& strides);

/// `count` consecutive positions along an axis.
Tensor narrow(Tensor x, int axis, Expr first, Expr count);
/// One position along an axis, without that axis.
Tensor pick(Tensor x, int axis, Expr position);
Tensor flip(Tensor x, int axis);
Tensor move_axis(Tensor x, int from, int to);
/// Joins tensors of one shape along a new axis, which may count from the end.
Tensor stack(const Tensors& parts, int64_t axis);

}  // namespace plait::ops
