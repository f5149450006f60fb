// Online softmax, which makes attention one pass over its keys: a sum of `exp(s - max s) * v`
// merges with its maximum, and with the sum of those exponentials, into one fold that rescales as
// the maximum grows.
#pragma once

#include "fuse/gpu/nest.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

/// `sum(key, power * value)`, where the power is `exp(score - max score)`, perhaps scaled and
/// rounded, and the scores come from a sum of products.
struct Attention {
  ir::Expr key;
  ir::Expr power;  ///< As the graph has it.
  ir::Expr score;  ///< With that sum of products inside it, as an Op::Reduce.
  ir::Expr value;
  ir::Expr headroom;  ///< The exponentials' scale, which depends only on sizes.
  /// The tensors from that sum to the exponentials, and the maximum.
  ir::Tensors parts;

  Attention at(const ir::Substitution& axes) const;
};
std::optional<Attention> match_attention(ir::Tensor tensor);

/// An f32 as a factor that depends only on sizes, which may be 1, and the rest.
struct Scaled {
  ir::Expr rest;
  ir::Expr scale;
};
Scaled without_scale(ir::Expr e);

/// Folds (score, 1, value * headroom) into (maximum, sum of exponentials, weighted sum).
Fold online_softmax(const Attention& attention);
/// What the graph's own weighted sum is, from that fold's results.
ir::Expr weighted_sum(const Fold& fold);
/// `e`, with reads of the sum of exponentials taken from that fold.
ir::Expr with_totals(ir::Expr e, const Attention& attention, const Fold& fold);

/// What is subtracted from scores whose maximum so far is `top`. While all are -inf, it is 0, so
/// that their exponentials are 0 and a later score can still count.
ir::Expr shift_for(ir::Expr top);

}  // namespace plait::fuse
