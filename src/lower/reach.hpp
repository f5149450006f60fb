#pragma once

#include "ir/function.hpp"

namespace plait::lower {

/// Sets Launch::reach throughout the host function.
void bound_reaches(ir::Module& module);

}  // namespace plait::lower
