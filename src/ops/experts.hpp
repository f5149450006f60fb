// A mixture of experts: each token goes through a few of many networks, which a router picks.
#pragma once

#include "ops/ops.hpp"

namespace plait::ops {

/// Sorts tokens into blocks of rows that share an expert, so that a layer of all the experts is one
/// batch of products, and only the weights of those that were picked are read.
class Routing {
 public:
  /// `picks` is [tokens, picks for each], of numbers below `experts`.
  Routing(Tensor picks, Expr experts);

  /// From [tokens, width] to [blocks, rows, width]. Spare rows repeat the first token.
  Tensor dispatch(Tensor x) const;
  /// Each block, times its expert's [columns, depth] of `weights`, plus its row of any `bias`.
  Tensor project(Tensor blocks, Tensor weights, Tensor bias) const;
  /// Back to [tokens, width]: the sum of each token's rows, times their `shares`.
  Tensor combine(Tensor blocks, Tensor shares) const;

 private:
  Expr experts_;
  Tensor slots_;   ///< For each pick, its row among those of all the blocks.
  Tensor tokens_;  ///< For each block and row, its token.
  Tensor owners_;  ///< For each block, its expert.
};

}  // namespace plait::ops
