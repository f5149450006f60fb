#pragma once

#include "ir/operation.hpp"
#include "schedule/gpu/writer.hpp"
#include "schedule/indexed.hpp"

namespace plait::schedule::gpu {

void write_scatter(Writer& out, const ir::Scatter& scatter, const ScatterMemory& memory);

}  // namespace plait::schedule::gpu
