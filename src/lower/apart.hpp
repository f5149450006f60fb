// The opposite of a memory plan, for tools that watch the ends of buffers.
#pragma once

#include "ir/function.hpp"

namespace plait::lower {

/// Gives each allocation of a mixed function a reservation of its own, of just its size.
void reserve_apart(ir::Function& mixed);

}  // namespace plait::lower
