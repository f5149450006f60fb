#include "plait/interop.hpp"

#include "base/error.hpp"
#include "driver/device.hpp"
#include "driver/device_arrays.hpp"
#include "plait/device.hpp"

namespace plait {

int count_devices(Location::Kind kind) {
  if (kind == Location::Kind::Host) return 1;
  return runtime::count_devices(kind == Location::Kind::Hip ? runtime::Api::Hip
                                                            : runtime::Api::Cuda);
}

void copy_into(const Array& destination, const Array& source) {
  if (source.bytes() != destination.bytes())
    fail<InputError>("{} bytes cannot be copied into {}", source.bytes(), destination.bytes());
  runtime::Device& device = driver::device_at(destination.location());
  const auto bytes = static_cast<int64_t>(source.bytes());
  if (source.location() != destination.location()) {
    driver::upload(device, destination.data(), to_host(source).data(), bytes);
  } else if (bytes > 0 && source.data() != destination.data()) {
    const bool has_begun =
        device.copy(device.common_queue(), destination.data(), source.data(), bytes);
    if (!device.finish(device.common_queue()) || !has_begun) driver::throw_fault();
  }
}

}  // namespace plait
