// The thread pool, as the rest of the runtime sees it.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace plait::runtime {

/// One more than the highest worker index. A null pool has only the calling thread.
int32_t thread_count(const plait_pool* pool);

/// Runs `function` on the call's pool until it has taken every one of `tasks`, which is positive.
void run_tasks(plait_call* call, plait_kernel function, const int64_t* args, int64_t tasks);

}  // namespace plait::runtime
