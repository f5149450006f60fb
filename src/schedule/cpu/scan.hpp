#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/elements.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// Each component has at least one element.
void write_scan(Writer& writer, const ir::Scan& scan, const std::vector<Elements>& sources,
                const ir::Exprs& results);

}  // namespace plait::schedule
