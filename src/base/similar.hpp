// Suggestions for a name that was not found.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace plait {

/// A few of `names`, the nearest first. One that holds most of `wanted` is near, however long.
std::vector<std::string> nearest_names(std::string_view wanted, std::vector<std::string> names);

}  // namespace plait
