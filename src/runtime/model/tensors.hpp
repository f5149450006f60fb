// The tensors that a call passes. What returns false has recorded a fault.
#pragma once

#include "plait/plait.h"
#include "runtime/model/tables.hpp"

namespace plait::runtime {

/// Negative if a size is, or if there would be more than any memory holds.
int64_t bytes_of(const plait_tensor& tensor);
inline char* data_of(const plait_tensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}
inline std::span<const int64_t> shape_of(const plait_tensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}
bool is_on_host(const plait_tensor& tensor);
bool is_row_major(const plait_tensor& tensor);
bool has_type(const plait_tensor& tensor, const Interface::Type& type);

/// The memory that a tensor takes.
struct Extent {
  intptr_t begin;
  intptr_t end;
  bool is_on_host;

  static Extent of(const plait_tensor& tensor) {
    const auto begin = reinterpret_cast<intptr_t>(data_of(tensor));
    return {begin, begin + bytes_of(tensor), runtime::is_on_host(tensor)};
  }
  bool operator==(const Extent&) const = default;
  bool overlaps(const Extent& other) const {
    return is_on_host == other.is_on_host &&
           std::max(begin, other.begin) < std::min(end, other.end);
  }
};

/// Adds "f32[2, 3]" to the fault, and returns false.
bool add_type_of(const plait_tensor& tensor, Tables<Interface> interface);

}  // namespace plait::runtime
