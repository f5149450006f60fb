#pragma once

#include <cstdint>
#include <vector>

#include "plait/array.hpp"

namespace plait::driver {

/// Zeroed bytes straight from the system, on huge pages if they are many.
Array fresh_pages(int64_t bytes);

/// An uninitialised array for a program to return. When its last user drops it, its memory joins a
/// bounded pool, since touching fresh pages takes longer than many kernels do.
Array output_array(DType dtype, std::vector<int64_t> shape);

}  // namespace plait::driver
