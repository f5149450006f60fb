#pragma once

#include "driver/program.hpp"
#include "plait/deploy.hpp"

namespace plait::driver {

/// As the public `save`.
std::vector<std::string> save_library(const CompiledProgram& program, const std::string& path,
                                      const SaveOptions& options);

}  // namespace plait::driver
