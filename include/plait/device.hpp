// Arrays in the memory of a CUDA or HIP device.
//
// A program that is given one returns its outputs on that device. Its kernels start after all that
// was asked of the device's default stream, and they have finished when it returns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "plait/array.hpp"
#include "plait/export.hpp"

namespace plait {

/// The array itself if it is there already, and otherwise a copy.
PLAIT_API Array to_host(const Array& array);
PLAIT_API Array to_device(const Array& array, Location location);

/// A copy of an array on a device, on that device.
PLAIT_API Array copy_on_device(const Array& array);
/// A row-major copy of an array on a device, whose elements lie `strides` apart from its `data()`.
PLAIT_API Array gather_strided(const Array& array, const std::vector<int64_t>& strides);

/// Says that an array from plait is to be used on a stream other than the default one. Once it is
/// dropped, plait then waits for the whole device before it reuses the memory.
PLAIT_API void lend_to_other_streams(const Array& array);

/// Adds a folder of Python's packages to the places where the vendors' libraries are looked for.
PLAIT_API void add_package_folder(const std::string& folder);

}  // namespace plait
