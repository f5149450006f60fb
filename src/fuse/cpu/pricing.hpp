// Kernels, put to the target's cost model. Symbolic sizes are tried at five scales around their
// hints, so that a choice holds up over the sizes that one compilation serves.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "fuse/cpu/tilings.hpp"

namespace plait::fuse {

/// Cycles at each scale, the hints' own first.
using Price = std::array<double, 5>;

class Pricer {
 public:
  explicit Pricer(const target::Cpu& cpu) : cpu_(cpu) {}

  struct Choice {
    /// One tiling; behind others for small sizes or one row, if those are much better served so.
    std::vector<SizeCase> cases;
    Price price{};
  };
  Choice choose(const std::vector<Stage>& stages, const std::vector<target::Cut>& cuts);

 private:
  using Samples = std::vector<target::Workload>;
  Choice by_scale(const std::vector<Stage>& stages, const std::vector<target::Cut>& cuts);
  const target::Tiling& tiling(const Samples& samples, const std::vector<target::Cut>& cuts);

  const target::Cpu& cpu_;
  std::map<std::pair<Samples, std::vector<target::Cut>>, target::Tiling> chosen_;
};

}  // namespace plait::fuse
