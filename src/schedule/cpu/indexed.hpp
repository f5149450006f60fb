#pragma once

#include "ir/function.hpp"
#include "ir/operation.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// See KernelSchedulers::indexed.
ir::Block schedule_indexed(const ir::Operation& operation, const ir::Exprs& operands,
                           const ir::Exprs& results, const target::Cpu& cpu);

}  // namespace plait::schedule
