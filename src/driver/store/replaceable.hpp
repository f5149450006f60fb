// Which files an output may take the place of.
#pragma once

#include <filesystem>

#include "plait/output.hpp"

namespace plait::driver {

/// An InputError if the path leads to one of `inputs`, or to source code that plait did not write.
void require_replaceable(const std::filesystem::path& path, const Paths& inputs);

[[noreturn]] void refuse_as_foreign(const std::filesystem::path& path);

}  // namespace plait::driver
