// Naming a constant by the bytes that it is made from and the formula that makes it.
#pragma once

#include "driver/store/digest.hpp"
#include "ir/graph.hpp"

namespace plait::driver {

/// Constants with one key have the same elements, whichever graphs they are in.
std::vector<Digest> keys_of(const std::vector<ir::Tensor>& constants);

}  // namespace plait::driver
