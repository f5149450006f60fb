#include "runtime/model/tensors.hpp"

#include <cinttypes>

namespace plait::runtime {

int64_t bytes_of(const plait_tensor& tensor) {
  constexpr int64_t kMostBytes = int64_t{1} << 57;
  int64_t bound = tensor.dtype.bits / 8;
  bool is_empty = false;
  for (const int64_t size : shape_of(tensor)) {
    if (size < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound)) return -1;
    is_empty |= size == 0;
  }
  return is_empty ? 0 : bound > kMostBytes ? -1 : bound;
}

bool is_on_host(const plait_tensor& tensor) {
  // Host memory that CUDA or HIP has pinned.
  constexpr int32_t kCudaHost = 3;
  constexpr int32_t kHipHost = 11;
  const int32_t type = tensor.device.device_type;
  return type == PLAIT_CPU || type == kCudaHost || type == kHipHost;
}

bool is_row_major(const plait_tensor& tensor) {
  if (tensor.strides == nullptr || bytes_of(tensor) == 0) return true;
  int64_t stride = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; stride *= tensor.shape[axis--]) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != stride) return false;
  }
  return true;
}

bool has_type(const plait_tensor& tensor, const Interface::Type& type) {
  return tensor.dtype.code == type.code && tensor.dtype.bits == type.bits &&
         tensor.dtype.lanes == 1;
}

bool add_type_of(const plait_tensor& tensor, Tables<Interface> interface) {
  const auto types = interface[&Interface::types];
  const auto type = std::ranges::find_if(types, [&](const Interface::Type& known) {
    return known.name.count > 0 && has_type(tensor, known);
  });
  if (type != types.end()) {
    fault("%s%s[", last_fault(), interface.text(type->name));
  } else {
    fault("%s(code %d, %d bits, %d lanes)[", last_fault(), tensor.dtype.code, tensor.dtype.bits,
          tensor.dtype.lanes);
  }
  for (int axis = 0; axis < tensor.ndim; ++axis)
    fault("%s%s%" PRId64, last_fault(), axis > 0 ? ", " : "", tensor.shape[axis]);
  return fault("%s]", last_fault());
}

}  // namespace plait::runtime
