// Which kernel feeds which, seen through branches and loops. Kernels go by their launch order.
#pragma once

#include <string>
#include <vector>

#include "fuse/kernel.hpp"

namespace plait::driver {

struct Flow {
  /// A tensor that one kernel leaves in memory for a later one.
  struct Edge {
    int from;
    int to;
    ir::Tensor tensor;
    std::string reason;  ///< Why they are not one kernel.
  };
  struct Place {
    std::vector<int> inputs;          ///< Those of the model that it reads.
    std::vector<std::string> within;  ///< The bodies that it is in, outermost first.
  };

  std::vector<Place> kernels;
  std::vector<Edge> edges;
  std::vector<std::vector<int>> writers;  ///< Of each output.
};

Flow flow_of(const fuse::Plan& plan);

}  // namespace plait::driver
