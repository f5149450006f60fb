// Rearranging elements among vectors in registers.
#pragma once

#include "schedule/nest.hpp"

namespace plait::schedule {

/// The first lane of each plane, then the second of each, and so on, in as many vectors.
ir::Exprs interleave(ir::Block& block, const ir::Exprs& planes);

/// `count` neighbouring lanes of a vector.
ir::Expr lanes_from(ir::Expr vector, int first, int count);

/// How many rows of `width` elements `transpose` takes.
int transposed_at_once(DType dtype, int width);
/// Transposes each of the squares that lie side by side in `rows`.
void transpose(ir::Block& block, ir::Exprs& rows);

/// Whether `shorter` is a whole loop that fits in a vector, some load is contiguous within it, and
/// `longer` steps from each of those runs to the next. Then vectors along that can share loads.
bool interleaves(const ir::Exprs& exprs, const Loop& longer, const Loop& shorter, int lanes);

/// `exprs`, but strided loads that between them read a run of memory, as those of a pixel's
/// channels do, are shuffled out of one set of dense loads.
ir::Exprs share_strided_loads(ir::Block& block, const ir::Exprs& exprs);

}  // namespace plait::schedule
