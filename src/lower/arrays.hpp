// In place of a memory plan, for a host function that is printed as Python.
#pragma once

#include "ir/function.hpp"

namespace plait::lower {

/// Each Global or Carried allocation becomes a call of `plait_rt_array(count)`. A kernel that makes
/// its own result takes the place of that call.
void leave_memory_to_arrays(ir::Block& host);

}  // namespace plait::lower
