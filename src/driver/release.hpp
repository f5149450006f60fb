// Compiling touches more memory than a small model needs in order to run.
#pragma once

#include <cstddef>

namespace plait::driver {

/// Returns the heap's free pages to the system, and unmaps the pages of the compiler's own code,
/// which come back from the file as they are needed. That takes milliseconds, so for a program with
/// few bytes of weights, of which a process may compile thousands, it does nothing.
void release_after_compiling(size_t weight_bytes);

}  // namespace plait::driver
