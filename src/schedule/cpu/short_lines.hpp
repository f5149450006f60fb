#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// Whether a sort keeps few keys from each of many short lines: a condition on sizes.
ir::Expr has_short_lines(const ir::Sort& sort, DType dtype, const target::Cpu& cpu);

/// As `write_sort`, where that holds.
void write_short_lines(Writer& writer, const ir::Sort& sort, ir::Expr keys, ir::Expr result);

}  // namespace plait::schedule
