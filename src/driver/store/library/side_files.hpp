// A side file is named for its library and its contents. So saving never changes one that another
// library, a copy or a pickle needs; and since nothing tells whether any does, it removes none.
#pragma once

#include <filesystem>

#include "driver/store/digest.hpp"
#include "plait/output.hpp"

namespace plait::driver {

std::string side_file_name(const std::filesystem::path& library, const Digest& contents);

/// Those of every library in its folder, which may have been renamed.
Paths side_files_beside(const std::filesystem::path& library);

/// The file that holds the weights that were last saved to this path.
std::filesystem::path holder_of_weights(const std::filesystem::path& library);

}  // namespace plait::driver
