// A model as it was loaded, whatever has happened to its files since.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// The model that the program was compiled from. A library has none: an UnsupportedError.
PLAIT_API Model model_of(const Program& program);

/// The model's path, then those of its external data. Empty if it did not come from a file.
PLAIT_API std::vector<std::string> files_of(const Model& model);

}  // namespace plait
