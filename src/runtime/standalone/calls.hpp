// Judging a call to a library, by the tables of its image. What returns false has recorded a fault.
#pragma once

#include <span>

#include "runtime/device.hpp"
#include "runtime/standalone/image.h"

namespace plait::runtime {

inline constexpr const plait_image& kImage = plait_own_image;

template <class List>
auto items_of(const List& list) {
  return std::span(list.items, list.count);
}

/// Negative if a size is, or if there would be more than any memory holds.
int64_t bytes_of(const plait_tensor& tensor);
inline char* data_of(const plait_tensor& tensor) {
  return static_cast<char*>(tensor.data) + tensor.byte_offset;
}
bool is_on_gpu(const plait_tensor& tensor);

/// Whether the values are what the model declares.
bool validate(const plait_value* inputs);

/// The first of a variant's terms that valid inputs break, if any.
const plait_term* broken_term(const plait_variant& variant, const plait_value* inputs,
                              Device* device);

/// Records a failed check as the fault.
void describe_check(const plait_variant& variant, const plait_call& call,
                    const plait_value* inputs);

}  // namespace plait::runtime
