// Weighted sums over a window that slides, as in a depthwise convolution or a blur.
#pragma once

#include <optional>

#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

/// The loops of an assignment, if it is such a sum and its window is wide enough to gain.
std::optional<ir::Block> schedule_window(const Assignment& assignment, const target::Cpu& cpu);

}  // namespace plait::schedule
