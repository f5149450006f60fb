#pragma once

#include "plait/device.hpp"
#include "runtime/device.hpp"

namespace plait::driver {

/// An uninitialised array, whose memory rejoins the device's pool when its last user drops it.
Array device_array(runtime::Device& device, Location location, DType dtype,
                   std::vector<int64_t> shape);

/// These two wait until the bytes have arrived.
void upload(runtime::Device& device, void* to, const void* from, int64_t bytes);
void download(runtime::Device& device, void* to, const void* from, int64_t bytes);

}  // namespace plait::driver
