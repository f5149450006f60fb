// Graphs whose vectors are rearranged in registers, for every processor's tests. Their open sizes
// are `m` and `n`.
#pragma once

#include "compile/harness.hpp"

namespace plait::testing {

/// Of each width of element.
ir::Graph transposes();
/// Reads with each small step, forwards and backwards, that start or end at a tensor's edge; and
/// maps of narrow elements.
ir::Graph strided_reads();
/// Maps that store rows of `channels` elements.
ir::Graph short_row_maps(int64_t channels);
/// Reductions along such rows, and down them.
ir::Graph short_row_reductions(int64_t channels);

}  // namespace plait::testing
