// The little of ELF that writing and loading a library needs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "driver/store/digest.hpp"

namespace plait::driver {

/// The objects, with `prefix` before every name that one of them defines. Variants can then be
/// linked together, and no kernel's name can stand in for one of the C library's.
std::vector<std::string> with_prefix(std::vector<std::string> objects, std::string_view prefix);

/// What `save` puts after a library's last byte, where the system's loader does not look.
std::string seal_of(const Array& library);

/// Throws unless the bytes are a whole library from plait, for this machine. The system's loader
/// would crash on one that is cut short, and run the code of one that is not plait's. A library
/// that `strip` has taken the seal from is checked only for its length.
void require_loadable(const Array& library, const std::string& path);

}  // namespace plait::driver
