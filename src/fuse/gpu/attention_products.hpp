// The two products in an online softmax, and the shared memory that a tile of them takes.
#pragma once

#include <optional>

#include "fuse/gpu/panel.hpp"

namespace plait::fuse {

/// Scores are queries by keys, and the result is their exponentials by values. Its rows are the
/// queries' side, and its columns the values'.
struct AttentionProducts {
  ir::Expr scores;  ///< An Op::Reduce, as it stands in the fold.
  Operand queries, keys, values;
  ir::Expr headroom;  ///< Applied to the exponentials, so that values are copied as they are.
  ir::Exprs batch;
};
/// Of the fold that `online_softmax` gives. Nothing unless the smallest tile fits.
std::optional<AttentionProducts> match_products(const ir::Reduction& fold, const ir::Exprs& axes,
                                                const target::Gpu& gpu);

/// The queries and the keys of the smallest tile, which takes no matrix instruction. The sides of
/// every tile are multiples of it.
inline constexpr int kSmallestAttentionTile = 16;

/// What a group has in shared memory. It holds whole queries, keys and values.
struct AttentionPanels {
  Panel queries, keys, values, exponentials;

  /// With whatever else the group needs there.
  int bytes(const target::Gpu& gpu) const;
};
AttentionPanels panels_for(const AttentionProducts& products, int queries, int keys,
                           const target::MatrixInstruction* instruction, const target::Gpu& gpu);

}  // namespace plait::fuse
