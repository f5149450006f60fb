// Products as a CPU's register tiles take them.
#pragma once

#include <optional>

#include "ir/product.hpp"

namespace plait::ir {

/// A product of plain reads, with one axis for its columns. Any other that only `b` depends on
/// counts as batch.
struct Contraction : Product {
  Expr column;
};

/// The contraction that `body` is over `axes`, if it is one with the given column axis.
std::optional<Contraction> match_contraction(Expr body, const Exprs& axes, Expr column);

/// Whether a read's position is a fixed multiple of each depth axis, plus a part without them.
bool has_fixed_strides(Expr read, const Exprs& depth);

/// How many of the last of `depth` a read moves through as if they were one axis.
size_t contiguous_axes(Expr read, const Exprs& depth);

/// As an i32, one of the fields of `bits` bits in `word`, counted from the lowest.
Expr field_of(Expr word, Expr position, int bits, bool is_signed);

/// The form that register tiles need: `sum(depth..., a[...] * weight)`. The column is the tensor's
/// last axis; `a` has fixed strides; and `b` is read as
/// `[batch..., column / width, depth..., column % width]`, in whole vectors.
///
/// The weight is `b` itself, or a formula that decodes it. Then an element of `b` may hold the
/// codes for all of the last depth axis, which is not among its subscripts.
///
/// Columns too few to fill the vectors are *interleaved*: the last depth axis is short, contiguous
/// in `a`, and the last subscript of `b`, so that each column has several lanes.
struct PackedContraction : Contraction {
  /// So many steps of the sum may share their parameters, unless all do.
  static constexpr int64_t kLongestBlock = 512;

  Expr weight;
  /// The weight's other reads. They are as `b`, but without the axes of a block.
  Exprs parameters;
  /// The last depth axes, which no parameter depends on. If they are not all, `a` moves through
  /// them as through one.
  Exprs block;
  /// The steps of the sum in each element of `b`, or else in each column's lanes.
  int group = 1;

  bool is_interleaved() const { return indices_of(b).back() == depth.back(); }
  int panel_width() const {
    return static_cast<int>(tensor_of(b).shape().rbegin()[is_interleaved() ? 1 : 0].bits());
  }
  /// Whether it multiplies a group of narrow integers, contiguous in `a`, by the fields of a word.
  bool is_dot() const { return a.dtype() != weight.dtype(); }
};

/// A panel must be from one to `most_vectors` vectors of `lanes`.
std::optional<PackedContraction> match_packed(Tensor tensor, int lanes, int most_vectors);

}  // namespace plait::ir
