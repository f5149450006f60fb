// The host function, `run`, and the outer kernels that it launches.
#pragma once

#include "codegen/nki/statements.hpp"
#include "ir/schedule.hpp"

namespace plait::codegen::nki {

std::string print_entry(const ir::Module& module, const ir::Schedule& schedule, Needs& needs);

}  // namespace plait::codegen::nki
