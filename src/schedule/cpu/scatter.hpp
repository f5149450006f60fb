#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/writer.hpp"
#include "schedule/indexed.hpp"

namespace plait::schedule {

void write_scatter(Writer& writer, const ir::Scatter& scatter, const ScatterMemory& memory);

}  // namespace plait::schedule
