// Sums of products: matmul, convolution and their relatives, recognised by their algebra.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace plait::ir {

/// `sum(depth..., a[...] * b[...])` on f32, f64 or i32, with plain reads, seen from one of its
/// axes.
struct Contraction {
  Expr a;
  Expr b;
  Expr column;  ///< An axis that only `b` depends on.
  Exprs rows;   ///< The axes that `b` does not depend on.
  Exprs batch;  ///< The other axes.
  Exprs depth;  ///< The axes summed over.

  /// In a packed contraction, the columns of one panel of `b`.
  int panel_width() const { return static_cast<int>(tensor_of(b).shape().back().bits()); }
};

/// The contraction that `body` is over `axes`, if it is one with the given column axis.
std::optional<Contraction> match_contraction(Expr body, const Exprs& axes, Expr column);

/// Whether a read's position is a fixed multiple of each depth axis, plus a part without them.
bool has_fixed_strides(Expr read, const Exprs& depth);

/// The form that register tiles need. The column is the tensor's last axis; `a` has fixed strides;
/// and `b` is read as `[batch..., column / width, depth..., column % width]`, where `width` is from
/// one to `most_vectors` whole vectors of `lanes`.
std::optional<Contraction> match_packed(Tensor tensor, int lanes, int most_vectors);

}  // namespace plait::ir
