// The arena, as the rest of the runtime sees it.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace plait::runtime {

/// Memory, aligned to 64 bytes, that stays in place until the next reset. Null if there is none.
void* reserve(plait_arena& arena, int64_t bytes);

/// The bytes that the arena holds from the system.
int64_t footprint(const plait_arena& arena);

}  // namespace plait::runtime
