// A library as a program. It is reached only through plait/plait.h, which never changes, so this
// plait runs the libraries of every other.
#pragma once

#include "driver/program/program.hpp"

namespace plait::driver {

std::shared_ptr<const Program::Impl> load_library(const std::string& path, int threads);
/// What such a program's `write` wrote after the kind.
std::shared_ptr<const Program::Impl> read_library(Reader& reader);

}  // namespace plait::driver
