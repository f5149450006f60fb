#pragma once

#include "ir/operation.hpp"
#include "schedule/gpu/writer.hpp"

namespace plait::schedule::gpu {

/// The result must not be empty. Its elements are i32 or i64.
void write_sort(Writer& out, const ir::Sort& sort, ir::Expr keys, ir::Expr result);

}  // namespace plait::schedule::gpu
