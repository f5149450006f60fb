// The memory for one run's outputs.
//
// Kernels write straight into an array of the caller's, unless that could show: it overlaps an
// input that is still to be read, it is not aligned for them, or the run may yet be refused since
// another such array's shape is still to be checked. Then they write elsewhere, and the run ends by
// copying.
#pragma once

#include "runtime/arena.hpp"
#include "runtime/model/run.hpp"
#include "runtime/model/tensors.hpp"

namespace plait::runtime {

/// Zeroed. Null if there is no memory.
template <class T>
T* take(plait_arena& arena, int64_t count) {
  void* const items = reserve(arena, count * int64_t{sizeof(T)});
  if (items != nullptr) std::memset(items, 0, count * sizeof(T));
  return static_cast<T*>(items);
}

/// What returns false or null has recorded a fault, and set `refusal`.
class Outputs {
 public:
  Outputs(Tables<Interface> interface, const Variant& variant, const Request& request, Shelf shelf,
          plait_call& call)
      : interface_(interface), variant_(variant), request_(request), shelf_(shelf), call_(call) {}

  /// Before the host function.
  bool prepare();
  /// From the host function: an output's shape is now known, or its memory is now needed.
  bool expect(int64_t output, std::span<const int64_t> shape);
  void* obtain(int64_t output, std::span<const int64_t> shape);
  /// After the host function has succeeded, while its temporaries last.
  void deliver();
  /// Describes the model's outputs.
  bool gather(plait_value* values);

  /// One of plait.h's results.
  int32_t refusal() const { return refusal_; }
  /// Whether kernels have been given memory of the caller's arrays.
  bool has_written() const { return has_written_; }

 private:
  struct State {
    const plait_tensor* destination;
    bool is_expected;
    void* staged;      ///< Where kernels write, if that is to be copied.
    Extent allocated;  ///< What the allocator has given.
  };

  int32_t result_of(int64_t output) const { return variant_.binding[&Binding::result_of][output]; }
  const char* name_of(int32_t result) const;
  /// With no data, and on the host.
  plait_tensor tensor_for(int64_t output, std::span<const int64_t> shape) const;

  bool may_write_directly(int64_t output) const;
  void* in_destination(int64_t output);
  /// Other memory for kernels to write, which `deliver` copies from.
  void* staged(int64_t output);
  void* in_new_memory(int64_t output, std::span<const int64_t> shape);
  bool accepts_allocated(int64_t output);
  /// The GPU's memory for a tensor that is to end up on the host.
  void* downloaded_to(const plait_tensor& tensor);
  bool unpack(plait_value& value);

  bool refuse(int32_t result) {
    refusal_ = result;
    return false;
  }
  bool lacks_memory();

  Tables<Interface> interface_;
  const Variant& variant_;
  const Request& request_;
  Shelf shelf_;
  plait_call& call_;

  /// By the graph's inputs. Empty for the state of random operators.
  Extent* inputs_ = nullptr;
  // By the graph's outputs.
  plait_tensor* tensors_ = nullptr;
  State* states_ = nullptr;

  bool stay_on_gpu_ = false;
  int unchecked_destinations_ = 0;
  bool has_written_ = false;
  int32_t refusal_ = PLAIT_SUCCESS;
};

}  // namespace plait::runtime
