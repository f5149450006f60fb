// Which loops one group runs by itself, with a barrier in place of each launch.
#pragma once

#include "schedule/steps.hpp"
#include "target/gpu.hpp"

namespace plait::schedule::gpu {

/// The device as one group sees it. Its kernels have no tiles, and use all of the group's threads.
target::Gpu as_one_group(const target::Gpu& gpu);

/// A condition on sizes, under which a loop with this body is better run by one group. Unless that
/// is false, the steps get their resident forms from `schedule`.
ir::Expr make_resident(const fuse::Plan& body, ir::Region& steps, const target::Gpu& gpu,
                       const std::function<ir::Block(const fuse::Kernel&)>& schedule);

}  // namespace plait::schedule::gpu
