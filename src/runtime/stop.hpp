// How the thread that makes a run is asked whether to go on.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace plait::runtime {

/// While it exists, this thread's runs call `wants_stop`, unless that is null, before each launch
/// and between the tasks of a kernel. Any answer but 0 ends the run with PLAIT_CANCELLED.
class StopCheck {
 public:
  StopCheck(int32_t (*wants_stop)(void* user), void* user);
  StopCheck(const StopCheck&) = delete;
  StopCheck& operator=(const StopCheck&) = delete;
  ~StopCheck();

  /// Asks this thread's check, if it has one. Returns whether the call is cancelled, by any thread.
  static bool stops(plait_call& call);

 private:
  int32_t (*wants_stop_)(void* user);
  void* user_;
  const StopCheck* outer_;
};

}  // namespace plait::runtime
