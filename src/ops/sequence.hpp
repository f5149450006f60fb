// Sequences of tensors.
//
// One whose length is known is a list, and costs nothing. Any other is packed into two tensors,
// which branches and loops can carry: all the elements in a row, and a table of their shapes.
#pragma once

#include <optional>

#include "ops/sizes.hpp"

namespace plait::ops {

/// More tensors than this make a smaller graph packed than listed.
inline constexpr int64_t kLongestList = 256;

struct Sequence {
  DType dtype = DType::F32;
  Tensors list;

  Tensor elements;
  Tensor shapes;  ///< i64[length, rank]
  /// For each axis, the size that all the tensors have, or no expression if they may differ.
  Shape common;

  bool is_packed() const { return shapes.defined(); }
  Expr length() const { return is_packed() ? shapes.dim(0) : Expr(list.size()); }
};

/// The sizes that the tensors have in common, as above; nothing for an empty list. Throws
/// ir::RankVaries if their ranks differ.
std::optional<Shape> common_sizes(const Sequence& sequence);
/// The sizes on which the two agree. Throws ir::RankVaries likewise.
Shape common_sizes(const Shape& a, const Shape& b);
/// The packed form, claiming only these sizes as common.
Sequence pack(Context& context, const Sequence& sequence, const Shape& common);

// A position is an index that may read tensors. It counts from the end if it is negative. Unless it
// is a literal, a list is packed.

Tensor element_at(SizeReader& sizes, const Sequence& sequence, Expr position);
Sequence insert(SizeReader& sizes, const Sequence& sequence, Expr position, Tensor x);
/// The tensors of one packed sequence, after those of another of any form.
Sequence extend(SizeReader& sizes, const Sequence& sequence, const Sequence& more);
Sequence erase(SizeReader& sizes, const Sequence& sequence, Expr position);

/// Pieces of `x` along an axis, whose lengths are in an i64 vector and add up to that axis.
Sequence cut(SizeReader& sizes, Tensor x, int axis, Tensor lengths);
/// Each position along an axis of `x`, without that axis.
Sequence unstack(Tensor x, int axis);
/// Likewise along the first axis, and always packed.
Sequence packed_slices(Tensor x);
/// Joins the tensors along one of their axes, or along a new one.
Tensor concatenate(SizeReader& sizes, const Sequence& sequence, int64_t axis);
Tensor stack(SizeReader& sizes, const Sequence& sequence, int64_t axis);

}  // namespace plait::ops
