// One small graph for each family of GPU schedules, at sizes that reach each of its cases.
#pragma once

#include <functional>
#include <ostream>

#include "compile/harness.hpp"
#include "target/policy.hpp"

namespace plait::testing {

struct ScheduleCase {
  std::string name;
  std::function<std::vector<ir::Tensor>(GraphBuilder&)> outputs;
  /// What fusion should make of it.
  size_t kernels = 1;
  std::vector<Sizes> sizes{{}};
  /// The device is said to have this many. One makes small tensors take large tiles, and many make
  /// them split.
  int units = 8;
  target::Precision precision = target::Precision::Full;
  /// Relative to the largest element. The inputs are exact in every precision, but attention's
  /// powers are not.
  double tolerance = 1e-4;

  friend std::ostream& operator<<(std::ostream& out, const ScheduleCase& c) {
    return out << c.name;
  }
};

const std::vector<ScheduleCase>& schedule_cases();

}  // namespace plait::testing
