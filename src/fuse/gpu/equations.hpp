// Solving subscripts for the axes in them.
#pragma once

#include "ir/graph.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

/// Values for those of `unknowns` that `indices` use, such that `indices == targets`, as subscripts
/// of `shape`. It finds the solutions of reshapes and transposes, and may otherwise be wrong or
/// incomplete, so the caller checks it.
ir::Substitution solve(const ir::Exprs& indices, const ir::Exprs& targets, const ir::Shape& shape,
                       const ir::Exprs& unknowns);

/// Whether the indices reach each element of `shape` exactly once as `axes` run.
bool covers_once(const ir::Exprs& indices, const ir::Shape& shape, const ir::Exprs& axes);

}  // namespace plait::fuse
