#pragma once

#include "ir/function.hpp"
#include "ir/operation.hpp"
#include "target/gpu.hpp"

namespace plait::schedule::gpu {

/// See KernelSchedulers::indexed.
ir::Block schedule_indexed(const ir::Operation& operation, const ir::Exprs& operands,
                           const ir::Exprs& results, const target::Gpu& gpu);

}  // namespace plait::schedule::gpu
