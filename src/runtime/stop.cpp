#include "runtime/stop.hpp"

#include <utility>

namespace plait::runtime {
namespace {

thread_local const StopCheck* innermost = nullptr;

}  // namespace

StopCheck::StopCheck(int32_t (*wants_stop)(void*), void* user)
    : wants_stop_(wants_stop), user_(user), outer_(std::exchange(innermost, this)) {}

StopCheck::~StopCheck() { innermost = outer_; }

bool StopCheck::stops(plait_call& call) {
  const StopCheck* const check = innermost;
  // This replaces a failure, since a kernel that has failed would still take all its tasks.
  if (check != nullptr && check->wants_stop_ != nullptr && check->wants_stop_(check->user_) != 0)
    __atomic_store_n(&call.status, PLAIT_CANCELLED, __ATOMIC_RELAXED);
  return __atomic_load_n(&call.status, __ATOMIC_RELAXED) == PLAIT_CANCELLED;
}

}  // namespace plait::runtime
