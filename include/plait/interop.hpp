// For code that shares a GPU with plait, and has memory of its own there.
#pragma once

#include <optional>

#include "plait/array.hpp"
#include "plait/export.hpp"

namespace plait {

/// Nothing for the types of under a byte, which DLPack packs and plait does not.
PLAIT_API std::optional<int> dlpack_code(DType dtype);

/// Starts only that vendor's driver, and gives 0 if there is none. The host counts as one.
PLAIT_API int count_devices(Location::Kind kind);

/// Returns once every stream of that device has done all that was asked of it.
PLAIT_API void wait_for_device(Location location);

/// Overwrites an array with one of as many bytes. Either may be anywhere.
PLAIT_API void copy_into(const Array& destination, const Array& source);

}  // namespace plait
