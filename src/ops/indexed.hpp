// The operators that write at computed places, put elements in order, or choose among them. As in
// ops.hpp, each is a few tensors, but here some of those are scatters, scans, sorts and loops.
#pragma once

#include <optional>

#include "ops/ops.hpp"

namespace plait::ops {

/// `x` in f32 if it holds narrower floats, whose every partial result would be rounded.
Tensor in_accumulator_type(Tensor x);

// Writing (scatter.cpp). The result is a copy of `x` with some elements changed. Indices are as for
// `take`.

/// What becomes of an element and its updates. With Replace, the last update stands. A Mean of
/// integers is rounded down. On bools, Add is `or` and Mul is `and`.
enum class Update : uint8_t { Replace, Add, Mul, Min, Max, Mean };

Tensor put_along_axis(Tensor x, Tensor indices, Tensor values, int64_t axis, Update update);
/// The last axis of `indices` subscripts the leading axes of `x`.
Tensor scatter_nd(Tensor x, Tensor indices, Tensor values, Update update);
/// Writes each sample's `values` along an axis, from that sample's start.
Tensor write_at(Tensor x, Tensor values, Tensor starts, int64_t axis, bool wraps);
/// Zeros, but for `values` at row-major positions, none of them negative.
Tensor spread(Tensor values, Tensor positions, const Shape& shape);

// Ordering and choosing (select.cpp). NaN is larger than any number, and equal keys keep their
// order.

/// As ir::argsort, and quicker for short lines and inner axes.
Tensor best_positions(Tensor keys, int axis, Expr keep, bool descending);

struct Top {
  Tensor values;
  Tensor indices;
};
Top top_k(Tensor x, Expr count, int64_t axis, bool largest);

/// The row-major positions of the elements that are not zero.
Tensor flat_nonzero(Tensor x);
/// Their subscripts, as [rank, count].
Tensor nonzero(Tensor x);
/// The slices for which a vector of bools holds. It may be shorter than the axis.
Tensor compress(Tensor x, Tensor condition, int64_t axis);

struct Unique {
  Tensor values;
  Tensor first_indices;  ///< Where each of `values` first occurs.
  Tensor inverse;        ///< Which of `values` each slice is.
  Tensor counts;
};
/// The distinct slices, ascending or else in order of first occurrence. All NaNs count as equal.
Unique unique(Tensor x, int64_t axis, bool sorted);

// Greedy suppression of overlapping boxes (suppress.cpp).

struct Suppression {
  bool is_centred = false;  ///< Whether a box is a centre and two sizes, or two opposite corners.
  /// Each of these is a scalar that may read tensors.
  Expr most_per_class;  ///< An i64.
  Expr most_overlap;    ///< The intersection over union that two chosen boxes may have.
  Expr score_to_beat;   ///< May be undefined.
};
/// From boxes [batch, n, 4] and scores [batch, classes, n], a row (sample, class, box) for each box
/// chosen. Within a class, the best come first.
Tensor non_max_suppression(Tensor boxes, Tensor scores, const Suppression& suppression);

// Determinants of the last two axes (determinant.cpp).

Tensor det(Tensor x);

// Running totals and winners (reduce.cpp).

Tensor logcumsumexp(Tensor x, int64_t axis);
/// 1 at the first largest element of each line, and 0 elsewhere.
Tensor hardmax(Tensor x, int64_t axis);

// Patterns made from indices (gather.cpp).

/// `values` is (off, on). An index that is out of range turns nothing on; a negative one counts
/// from the end if `wraps`. The axis is a position in the result.
Tensor one_hot(Tensor indices, Expr depth, Tensor values, int64_t axis, bool wraps);
/// Reverses the first `lengths[sample]` elements along the time axis.
Tensor reverse_sequence(Tensor x, Tensor lengths, int64_t batch_axis, int64_t time_axis);

}  // namespace plait::ops
