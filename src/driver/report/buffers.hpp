// The memory plan, read back from the host function that carries it out.
#pragma once

#include <vector>

#include "driver/compile/pipeline.hpp"

namespace plait::driver {

struct PlannedBuffer {
  ir::Tensor tensor;  ///< Undefined for a kernel's own partial results.
  DType dtype;
  ir::Expr count;
  int slot;   ///< Buffers with one number have one address.
  int first;  ///< The first kernel to use it.
  int last;
};

/// Those that pass between kernels, in the order in which they are placed.
std::vector<PlannedBuffer> planned_buffers(const Forms& forms,
                                           const std::vector<int>& kernel_of_launch);

}  // namespace plait::driver
