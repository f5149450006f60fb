// The tests in this folder run on the device that PLAIT_TEST_TARGET names, or else on "opencl".
#pragma once

#include <cstdlib>

#include "driver/compile/pipeline.hpp"

namespace plait::testing {

/// That device, said to have so many units. One makes small tensors take large tiles, and many make
/// them split.
inline target::Target device_target(int units) {
  const char* name = std::getenv("PLAIT_TEST_TARGET");
  target::Target target = driver::target_for({.target = name != nullptr ? name : "opencl"});
  target.gpu->units = units;
  target.gpu->tuning.most_siblings = target::Tuning().most_siblings;
  return target;
}

}  // namespace plait::testing
