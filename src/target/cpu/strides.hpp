// Which vectors of evenly spaced elements are better loaded whole than an element at a time.
#pragma once

#include <cstdint>
#include <cstdlib>

namespace plait::target {

/// Whether such a vector is shuffled out of the dense ones that span it, one for each unit of the
/// stride.
inline bool is_shuffled(int64_t stride, int lanes) {
  return stride != 0 && stride != 1 && std::abs(stride) <= lanes / 2;
}

}  // namespace plait::target
