// A call and its results as the C interface has them, whether the runtime is plait's own or a
// library's.
#pragma once

#include <exception>

#include "driver/program/call.hpp"
#include "driver/program/tables.hpp"
#include "plait/plait.h"

namespace plait::driver {

/// What it is given must outlive it.
class Exchange {
 public:
  explicit Exchange(const Call& call, const Destinations& destinations = {}, size_t outputs = 0,
                    TypeCodes codes = TypeCodes::Onnx);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  const plait_value* inputs() const { return values_.data(); }
  /// Null if there are none.
  const plait_tensor* const* destinations() const {
    return destinations_.empty() ? nullptr : destinations_.data();
  }
  /// For the run to fill in.
  plait_value* outputs() { return values_.data() + input_count_; }

  /// Memory for an output, which its array is to own.
  void* allocate(const plait_tensor& tensor);
  /// Or else the host's memory that another owns.
  void* borrow(void* memory);
  /// After a run that has succeeded.
  std::vector<Value> results();

 private:
  Array array_for(const plait_tensor& tensor, DType dtype) const;

  size_t input_count_;
  std::span<const Array* const> given_;
  std::vector<plait_tensor> tensors_;
  std::vector<plait_value> values_;
  std::vector<const plait_tensor*> destinations_;
  std::vector<Array> blocks_;
};

/// No exception may pass through the runtime or generated code. One that would have is kept here,
/// by a function that then reports failure in their way.
std::exception_ptr& escaped_exception();

/// Whether `action` has returned.
template <class F>
bool without_escape(F&& action) noexcept {
  try {
    action();
    return true;
  } catch (...) {
    if (!escaped_exception()) escaped_exception() = std::current_exception();
    return false;
  }
}

/// Throws the exception that has been kept, if any; and otherwise the one for this result of
/// plait.h's, unless it is PLAIT_SUCCESS.
void require_success(int32_t result, const char* (*error)());

/// For plait.h's `set_stop_check`.
int32_t is_interrupted(void* user);

}  // namespace plait::driver
