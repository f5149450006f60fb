// Memory has a price beside time. A run must hold its weights, inputs and outputs; a tensor between
// two kernels that dwarfs all those decides which sizes fit in the machine at all.
#pragma once

#include "ir/graph.hpp"

namespace plait::fuse {

class Excess {
 public:
  explicit Excess(const ir::Graph& graph);

  /// The share of a tensor's bytes, from 0 to 1, that is beyond what the run must hold anyway, at
  /// the largest sizes that it is likely to see.
  double of(ir::Tensor tensor) const;

 private:
  double most_bytes(ir::Tensor tensor) const;

  double doublings_ = 0;  ///< From the hints to those sizes.
  double needed_bytes_;
};

}  // namespace plait::fuse
