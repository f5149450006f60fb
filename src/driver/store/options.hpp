// Options in a pickle. Each is stored under its name, and one that is absent has its default.
#pragma once

#include "driver/store/archive.hpp"
#include "plait/plait.hpp"

namespace plait::driver {

void write_options(Writer& writer, const Options& options);
Options read_options(Reader& reader);

}  // namespace plait::driver
