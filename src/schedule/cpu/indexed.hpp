#pragma once

#include "ir/function.hpp"
#include "ir/operation.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// Host code that carries out a scatter, a scan or a sort: Device regions, with any size conditions
/// and Global allocations that they need. The regions' numbers are filled in later. The pointers
/// are those of the operation's operands and results; a scatter's result is its base, updated in
/// place.
ir::Block schedule_indexed(const ir::Operation& operation, const ir::Exprs& operands,
                           const ir::Exprs& results, const target::Cpu& cpu);

}  // namespace plait::schedule
