// Ensembles of decision trees. The trees become tables, which a few formulas read, so the code is
// the same for ten trees as for ten thousand.
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// A node may have several parents. Every position in it must be in range.
struct Forest {
  /// The first six compare a feature with the node's `value`. The numbers are ONNX's.
  enum class Test : uint8_t { AtMost, Below, AtLeast, Above, Equal, Unequal, Member, Leaf };
  struct Node {
    Test test = Test::Leaf;
    bool holds_for_nan = false;  ///< Unequal does in any case.
    int32_t feature = 0;
    int32_t if_true = 0;
    int32_t if_false = 0;
    /// Its run of `members`; or for a leaf, of `weights`.
    int32_t first = 0;
    int32_t count = 0;
    double value = 0;
  };
  struct Weight {
    int32_t target;
    double value;
  };

  std::vector<Node> nodes;
  std::vector<int32_t> roots;
  std::vector<double> members;
  std::vector<Weight> weights;
  int64_t targets = 1;
};

/// From [rows, features] to f64[rows, targets]: the weights of the leaves that a row reaches,
/// folded by Add, Min or Max. A target that gets none is 0. Features are compared as f32 unless
/// they are f64.
Tensor forest_scores(const Forest& forest, Tensor x, ir::Op fold);

}  // namespace plait::ops
