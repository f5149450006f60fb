#pragma once

#include <string>

namespace plait::cli {

/// The whole of a file or a pipe. An error names it.
std::string read_file(const std::string& path);

}  // namespace plait::cli
