#pragma once

#include "driver/program/program.hpp"
#include "driver/store/new_file.hpp"
#include "plait/deploy.hpp"
#include "plait/output.hpp"

namespace plait::driver {

/// The two files that every library has, yet to be written.
struct LibraryFiles {
  LibraryFiles(const std::string& path, const Paths& inputs);

  NewFile library;
  NewFile header;
};

/// As the public `save`.
std::vector<std::string> save_library(const CompiledProgram& program, const std::string& path,
                                      const SaveOptions& options);

}  // namespace plait::driver
