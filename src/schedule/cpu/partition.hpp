#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// As `write_sort`, for keys that are bools.
void write_partition(Writer& writer, const ir::Sort& sort, ir::Expr keys, ir::Expr result);

}  // namespace plait::schedule
