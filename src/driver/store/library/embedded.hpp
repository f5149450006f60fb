// What writing a library takes from plait's own build, carried inside it.
#pragma once

#include <string_view>

namespace plait::driver {

std::string_view public_header();   ///< plait/plait.h
std::string_view runtime_header();  ///< runtime/abi.h
std::string_view image_header();    ///< runtime/standalone/image.h

/// The runtime as a static library. Empty if plait was built without a compiler for that machine.
std::string_view runtime_archive(std::string_view machine);

}  // namespace plait::driver
