// What every fuzzer demands: any bytes are read, or refused with an error that blames them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "plait/error.hpp"

namespace plait::fuzz {

/// Each fuzzer defines it.
void read(std::string_view bytes);

}  // namespace plait::fuzz
