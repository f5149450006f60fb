#pragma once

#include "runtime/device.hpp"

namespace plait::runtime {

/// What kernels assume of the device that runs them.
struct Needs {
  const char* architecture;
  int subgroup;
  int group_threads;
  int shared_bytes;
  bool f64;
  bool wide_atomics;
};

/// Whether the device is present, and has all that. If not, a fault says why.
bool can_run(Api api, int ordinal, const Needs& needs);

/// 90 for sm_90; 0 for another vendor's.
int capability_of(const char* architecture);

}  // namespace plait::runtime
