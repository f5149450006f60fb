// A scatter or a scan that goes an element at a time can compute a cheap operand as it goes, which
// saves writing that to memory and reading it back.
#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// Makes such operands' kernels into temporary stages of the operations that take them.
Plan absorb_operands(Plan plan);

}  // namespace plait::fuse
