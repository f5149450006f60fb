// What a kernel has to do, whatever its schedule: the two axes of a roofline.
#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// Both are sizes.
struct Work {
  /// A multiply-add is two, and so is one lane of an integer dot product.
  ir::Expr operations = 0;
  /// Of the operands that it reads from memory and the results that it leaves there, each once.
  ir::Expr bytes = 0;
};

Work work_of(const Kernel& kernel);

}  // namespace plait::fuse
