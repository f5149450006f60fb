// A clock that never goes back.
#pragma once

#include <cstdint>
#include <ctime>

namespace plait::runtime {

inline int64_t nanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

/// In seconds.
inline double now() { return 1e-9 * static_cast<double>(nanoseconds()); }

}  // namespace plait::runtime
