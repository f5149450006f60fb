// A forest in which every test is one operation on integers.
//
// A row's features become *columns*. An ordered column is an integer that sorts as its feature
// does, with NaN either first or last, so every comparison is `column > bound`. A column of
// categories has one bit for each of 32 values of a feature, so a set is `column & bound`.
#pragma once

#include "ops/forest/forest.hpp"

namespace plait::ops {

/// A position in `Splits::all`; or for a leaf, the complement of its position in `Forest::nodes`.
using Subtree = int32_t;
/// A leaf without weights.
inline constexpr Subtree kNoLeaf = INT32_MIN;
inline bool is_leaf(Subtree tree) { return tree < 0; }

struct Split {
  int32_t column;
  Subtree left;
  Subtree right;
  int32_t depth;  ///< The most tests from here to a leaf.
  int64_t bound;
};

struct Splits {
  std::vector<Split> all;  ///< Children come before their parents.
  std::vector<Subtree> roots;

  // Constants. The ordered columns come first, and there is at least one.
  Tensor ordered_features;
  Tensor for_nan;  ///< What NaN is in each of those.
  Tensor category_features;
  Tensor categories;  ///< [those columns, 32]

  /// Of the columns and the bounds: i32 or i64.
  DType dtype() const { return for_nan.dtype(); }
  int64_t column_count() const { return (for_nan.dim(0) + categories.dim(0)).bits(); }
  int depth_of(Subtree tree) const { return is_leaf(tree) ? 0 : all[tree].depth; }
  int greatest_depth() const;

  /// [rows, columns]
  Tensor columns_of(Tensor x) const;
  /// `column` is an i32.
  Expr goes_right(Tensor columns, Expr row, Expr column, Expr bound) const;
};

/// `real` is the type that features are compared in.
Splits splits_of(Context& context, const Forest& forest, DType real);

}  // namespace plait::ops
