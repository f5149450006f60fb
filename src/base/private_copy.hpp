#pragma once

#include <optional>
#include <vector>

#include "plait/array.hpp"

namespace plait {

/// Copies parts of mapped files to where nobody can change them. Nothing if a file no longer
/// reaches as far as its part: only the system reads them, and it fails where a load would crash.
///
/// The copies lie in a file that has no name, in the temporary folder, so that `release_pages`
/// works on them. They are in memory if they are small, or if that folder cannot take them.
std::optional<std::vector<Array>> private_copy(const std::vector<Array>& parts);

}  // namespace plait
