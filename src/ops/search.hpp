// Binary search.
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// For each of `queries`, how many elements of an ascending line are at most it, as an i64. The
/// lines are the last axis of `sorted`, and its other axes are the first of `queries`.
Tensor count_at_most(Tensor sorted, Tensor queries);

}  // namespace plait::ops
