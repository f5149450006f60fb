// The cost model, for whoever puts one kernel to it under many tilings.
#pragma once

#include <functional>

#include "target/cpu/tiles.hpp"

namespace plait::target {

using Estimate = std::function<double(const Tiling&)>;

/// As `estimate`, with what no tiling changes worked out once. It refers to its arguments.
Estimate estimator(const Workload& workload, const Cpu& cpu);

}  // namespace plait::target
