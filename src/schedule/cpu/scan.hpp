#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// The pointers are to each component's elements, of which there is at least one.
void write_scan(Writer& writer, const ir::Scan& scan, const ir::Exprs& sources,
                const ir::Exprs& results);

}  // namespace plait::schedule
