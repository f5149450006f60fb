#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// The result has at least one element.
void write_sort(Writer& writer, const ir::Sort& sort, ir::Expr keys, ir::Expr result);

}  // namespace plait::schedule
