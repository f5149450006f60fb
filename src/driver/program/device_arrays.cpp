#include "driver/program/device_arrays.hpp"

#include <atomic>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "driver/program/buffers.hpp"
#include "driver/program/device.hpp"
#include "plait/interop.hpp"
#include "plait/plait.h"

namespace plait {
namespace driver {
namespace {

struct GiveBack {
  runtime::Device* device;
  int64_t bytes;
  bool is_lent = false;

  void operator()(void* memory) const { device->pool().give_back({memory, bytes, is_lent}); }
};

/// A transfer that fails may have begun, so the queue is waited for either way.
void await(runtime::Device& device, bool has_begun) {
  if (!device.finish(device.common_queue()) || !has_begun) throw_fault();
}

void copy_within(runtime::Device& device, void* to, const void* from, int64_t bytes) {
  if (bytes > 0) await(device, device.copy(device.common_queue(), to, from, bytes));
}

}  // namespace

Array device_array(runtime::Device& device, Location location, DType dtype,
                   std::vector<int64_t> shape) {
  const auto bytes = static_cast<int64_t>(Array(dtype, shape, nullptr, nullptr).bytes());
  const runtime::Block block = device.pool().take(bytes);
  if (block.memory == nullptr) throw_fault();
  return {dtype, std::move(shape), block.memory,
          std::shared_ptr<void>(block.memory, GiveBack{&device, block.bytes}), location};
}

void upload(runtime::Device& device, void* to, const void* from, int64_t bytes) {
  if (bytes > 0) await(device, device.write(device.common_queue(), to, from, bytes));
}

void download(runtime::Device& device, void* to, const void* from, int64_t bytes) {
  if (bytes > 0) await(device, device.read(device.common_queue(), to, from, bytes));
}

}  // namespace driver

std::optional<int> dlpack_code(DType dtype) {
  switch (dtype) {
    case DType::Bool: return PLAIT_BOOL;
    case DType::BF16: return PLAIT_BFLOAT;
    case DType::F8E4M3FN: return 10;
    case DType::F8E4M3FNUZ: return 11;
    case DType::F8E5M2: return 12;
    case DType::F8E5M2FNUZ: return 13;
    case DType::F8E8M0: return 14;
    default: break;
  }
  if (bit_width(dtype) < 8) return std::nullopt;
  return is_float(dtype) ? PLAIT_FLOAT : is_signed(dtype) ? PLAIT_INT : PLAIT_UINT;
}

Array to_host(const Array& array) {
  if (array.location().kind == Location::Kind::Host) return array;
  Array copy = driver::output_array(array.dtype(), array.shape());
  driver::download(driver::device_at(array.location()), copy.data(), array.data(),
                   static_cast<int64_t>(array.bytes()));
  return copy;
}

Array to_device(const Array& array, Location location) {
  if (array.location() == location) return array;
  Array source = to_host(array);
  if (location.kind == Location::Kind::Host) return source;
  runtime::Device& device = driver::device_at(location);
  Array copy = driver::device_array(device, location, array.dtype(), array.shape());
  driver::upload(device, copy.data(), source.data(), static_cast<int64_t>(array.bytes()));
  return copy;
}

Array copy_on_device(const Array& array) {
  runtime::Device& device = driver::device_at(array.location());
  Array copy = driver::device_array(device, array.location(), array.dtype(), array.shape());
  driver::copy_within(device, copy.data(), array.data(), static_cast<int64_t>(array.bytes()));
  return copy;
}

void wait_for_device(Location location) {
  if (!driver::device_at(location).finish_others()) driver::throw_fault();
}

void copy_into(const Array& destination, const Array& source) {
  if (source.bytes() != destination.bytes())
    fail<InputError>("{} bytes cannot be copied into {}", source.bytes(), destination.bytes());
  if (destination.location().kind == Location::Kind::Host) {
    std::copy_n(to_host(source).data(), source.bytes(), destination.data());
    return;
  }
  runtime::Device& device = driver::device_at(destination.location());
  const auto bytes = static_cast<int64_t>(source.bytes());
  if (source.location() != destination.location()) {
    driver::upload(device, destination.data(), to_host(source).data(), bytes);
  } else if (source.data() != destination.data()) {
    driver::copy_within(device, destination.data(), source.data(), bytes);
  }
}

void lend_to_other_streams(const Array& array) {
  if (auto* deleter = std::get_deleter<driver::GiveBack>(array.owner()))
    std::atomic_ref(deleter->is_lent).store(true, std::memory_order_relaxed);
}

}  // namespace plait
