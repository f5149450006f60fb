// One call to a library. Its variants are tried in order, and the first whose terms and guards hold
// gives the answer. If there is none, the call is refused: nothing here can compile another.
#include <algorithm>
#include <cinttypes>
#include <utility>

#include "runtime/arena.hpp"
#include "runtime/clock.hpp"
#include "runtime/standalone/calls.hpp"
#include "runtime/standalone/context.hpp"
#include "runtime/stop.hpp"

namespace plait::runtime {
namespace {

constexpr int32_t kInt64 = 7;
constexpr intptr_t kOutputAlignment = 64;
constexpr uintptr_t kDeviceAlignment = 16;

bool any_on_gpu(const plait_value* inputs) {
  return std::any_of(inputs, inputs + kImage.model->input_count, [](const plait_value& value) {
    return value.form != PLAIT_ABSENT &&
           std::any_of(value.tensors, value.tensors + value.count, is_on_gpu);
  });
}

/// The memory that a tensor takes.
struct Extent {
  intptr_t begin;
  intptr_t end;
  bool on_gpu;

  static Extent of(const plait_tensor& tensor) {
    const auto begin = reinterpret_cast<intptr_t>(data_of(tensor));
    return {begin, begin + bytes_of(tensor), is_on_gpu(tensor)};
  }
  bool overlaps(const Extent& other) const {
    return on_gpu == other.on_gpu && std::max(begin, other.begin) < std::min(end, other.end);
  }
};

/// A run of one variant.
class Attempt {
 public:
  Attempt(plait_context& context, int number, const plait_value* inputs)
      : context_(context),
        number_(number),
        variant_(kImage.variants.items[number]),
        inputs_(inputs),
        shelf_(context.shelves[context.next_shelf]),
        keeps_outputs_(any_on_gpu(inputs)) {}

  /// One of plait.h's results. PLAIT_NOT_COMPILED means that a guard has failed.
  int32_t run(plait_value* outputs, const double** seconds);

 private:
  /// Zeroed.
  template <class T>
  T* take(int64_t count) {
    auto* items = static_cast<T*>(reserve(*shelf_.host, count * int64_t{sizeof(T)}));
    if (items != nullptr) std::fill_n(items, count, T{});
    return items;
  }

  bool is_callers(const plait_graph_output& output) const {
    return context_.allocator != nullptr && output.is_shapes == 0;
  }

  void fill_in(plait_argument* arguments);
  const void* address_of(const plait_tensor& tensor);
  void run_on_gpu(plait_argument* arguments);
  void* new_output(int64_t output, std::span<const int64_t> shape);
  void* memory_for(const plait_graph_output& output, const plait_tensor& tensor, int64_t bytes);
  bool accepts(int64_t output);
  int32_t failure() const;
  bool gather(plait_value* outputs);
  bool unpack(plait_value& value);
  bool overlaps_an_input(const Extent& extent) const;

  plait_context& context_;
  int number_;
  const plait_variant& variant_;
  const plait_value* inputs_;
  plait_context::Shelf& shelf_;
  bool keeps_outputs_;

  plait_call call_{};
  int64_t random_state_[2] = {};     ///< The count of runs, and a salt that stays 0.
  plait_tensor* tensors_ = nullptr;  ///< The graph's outputs.
  Extent* given_ = nullptr;          ///< For each of those, what the caller's allocator has given.
  double* launch_seconds_ = nullptr;
  double last_time_ = 0;
  /// What a failure to give an output means, once its fault has been recorded.
  int32_t refusal_ = PLAIT_SUCCESS;
};

const void* Attempt::address_of(const plait_tensor& tensor) {
  plait_lane* const lane = call_.lane;
  char* const data = data_of(tensor);
  if (lane == nullptr) return data;
  if (!is_on_gpu(tensor)) return lane->upload(call_, data, bytes_of(tensor));
  if (reinterpret_cast<uintptr_t>(data) % kDeviceAlignment == 0) return data;
  void* aligned = lane->reserve(call_, bytes_of(tensor));
  lane->copy(call_, aligned, data, bytes_of(tensor));
  return aligned;
}

void Attempt::fill_in(plait_argument* arguments) {
  for (const plait_place& place : items_of(variant_.sources)) {
    if (place.parameter < 0) {
      static int64_t shape[] = {2};
      random_state_[0] = context_.resources.count_run();
      const plait_tensor state{random_state_, {PLAIT_CPU, 0}, 1, {PLAIT_INT, 64, 1}, shape};
      *arguments++ = {address_of(state), shape, 1, kInt64};
    } else {
      const plait_tensor& tensor = inputs_[place.parameter].tensors[place.element];
      *arguments++ = {address_of(tensor), tensor.shape, tensor.ndim,
                      kImage.model->inputs[place.parameter].element_type};
    }
  }
}

bool Attempt::overlaps_an_input(const Extent& extent) const {
  return std::ranges::any_of(items_of(variant_.sources), [&](const plait_place& place) {
    return place.parameter >= 0 &&
           extent.overlaps(Extent::of(inputs_[place.parameter].tensors[place.element]));
  });
}

/// Kernels are compiled on the promise that an output is aligned, and apart from all else.
bool Attempt::accepts(int64_t output) {
  const Extent extent = Extent::of(tensors_[output]);
  const int32_t result = variant_.outputs.items[output].result;
  const std::span given(given_, variant_.outputs.count);
  const auto other =
      std::ranges::find_if(given, [&](const Extent& one) { return one.overlaps(extent); });
  if (extent.begin % kOutputAlignment != 0) {
    fault("the allocator's memory for output %d is not aligned to 64 bytes", result);
  } else if (overlaps_an_input(extent)) {
    fault("the allocator's memory for output %d overlaps an input; it must be apart from them all",
          result);
  } else if (other != given.end()) {
    fault("the allocator's memory for output %d overlaps that for output %d; each needs its own",
          result, variant_.outputs.items[other - given.begin()].result);
  } else {
    given[output] = extent;
    return true;
  }
  refusal_ = PLAIT_BAD_INPUT;
  return false;
}

void* Attempt::memory_for(const plait_graph_output& output, const plait_tensor& tensor,
                          int64_t bytes) {
  void* memory = bytes < 0            ? nullptr
                 : is_callers(output) ? context_.allocator(context_.user, output.result, &tensor)
                 : is_on_gpu(tensor)  ? shelf_.device->reserve(bytes)
                                      : reserve(*shelf_.host, bytes);
  if (memory == nullptr) {
    refusal_ = PLAIT_NO_MEMORY;
    fault("out of memory for output %d", output.result);
  }
  return refusal_ == PLAIT_SUCCESS ? memory : nullptr;
}

void* Attempt::new_output(int64_t output, std::span<const int64_t> shape) {
  const plait_graph_output& about = variant_.outputs.items[output];
  const plait_type& type = kImage.types.items[about.element_type];
  plait_tensor& tensor = tensors_[output];
  tensor = {nullptr,
            {PLAIT_CPU, 0},
            static_cast<int32_t>(shape.size()),
            {type.code, type.bits, 1},
            take<int64_t>(std::ssize(shape))};
  if (tensor.shape == nullptr) return nullptr;
  std::ranges::copy(shape, tensor.shape);
  if (keeps_outputs_ && about.is_shapes == 0)
    tensor.device = {kImage.model->device_type, kImage.model->device_id};
  const int64_t bytes = bytes_of(tensor);
  tensor.data = memory_for(about, tensor, bytes);
  if (tensor.data == nullptr || (is_callers(about) && !accepts(output))) return nullptr;
  if (call_.lane == nullptr || is_on_gpu(tensor)) return tensor.data;
  void* on_gpu = call_.lane->reserve(call_, bytes);
  if (on_gpu != nullptr) call_.lane->download(call_, tensor.data, on_gpu, bytes);
  return on_gpu;
}

void Attempt::run_on_gpu(plait_argument* arguments) {
  plait_lane*& lane = context_.lanes[number_];
  if (lane == nullptr)
    lane = create<plait_lane>(context_.resources.code_of(number_), /*is_exact=*/false);
  if (lane == nullptr) {
    call_.status = PLAIT_OUT_OF_MEMORY;
    return;
  }
  call_.seconds = launch_seconds_;
  lane->begin(call_);
  fill_in(arguments);
  if (call_.status == PLAIT_OK) variant_.entry(&call_);
  lane->end(call_);
  if (call_.status != PLAIT_DEVICE_FAILED) return;
  // Destroying it may record further faults.
  char* const reason = strdup(last_fault());
  destroy(lane);
  lane = nullptr;
  if (reason != nullptr) fault("%s", reason);
  std::free(reason);
}

int32_t Attempt::failure() const {
  if (call_.status == PLAIT_DEVICE_FAILED) return PLAIT_BAD_DEVICE;
  if (call_.status == PLAIT_CANCELLED) {
    fault("the run was stopped");
    return PLAIT_STOPPED;
  }
  if (call_.status == PLAIT_CHECK_FAILED) {
    describe_check(variant_, call_, inputs_);
    return variant_.checks.items[call_.check].is_guard != 0 ? PLAIT_NOT_COMPILED : PLAIT_BAD_INPUT;
  }
  if (refusal_ != PLAIT_SUCCESS) return refusal_;
  fault("out of memory");
  if (call_.found > 0) fault("out of memory: %" PRId64 " bytes were needed", call_.found);
  return PLAIT_NO_MEMORY;
}

bool Attempt::unpack(plait_value& value) {
  const plait_tensor& shapes = value.tensors[1];
  plait_tensor next = value.tensors[0];
  next.ndim = static_cast<int32_t>(shapes.shape[1]);
  next.shape = static_cast<int64_t*>(shapes.data);
  auto* const parts = take<plait_tensor>(shapes.shape[0]);
  if (parts == nullptr) return false;
  for (plait_tensor& part : std::span(parts, shapes.shape[0])) {
    part = next;
    next.data = data_of(part) + bytes_of(part);
    next.shape += next.ndim;
  }
  value.count = shapes.shape[0];
  value.tensors = parts;
  return true;
}

bool Attempt::gather(plait_value* outputs) {
  int first = 0;
  for (int n = 0; n < variant_.results.count; ++n) {
    const plait_result& result = variant_.results.items[n];
    const int32_t type = result.tensors > 0 ? variant_.outputs.items[first].element_type
                                            : kImage.model->outputs[n].element_type;
    outputs[n] = {result.form, type, result.tensors, tensors_ + first};
    first += result.tensors;
    if (result.is_packed != 0 && !unpack(outputs[n])) return false;
  }
  return true;
}

int32_t Attempt::run(plait_value* outputs, const double** seconds) {
  const int launches = variant_.kernel_of_launch.count;
  auto* const arguments = take<plait_argument>(variant_.sources.count);
  tensors_ = take<plait_tensor>(variant_.outputs.count);
  given_ = take<Extent>(variant_.outputs.count);
  if (seconds != nullptr) launch_seconds_ = take<double>(launches + variant_.kernels.count);
  if (arguments == nullptr || tensors_ == nullptr || given_ == nullptr ||
      (seconds && launch_seconds_ == nullptr))
    return failure();

  call_.inputs = arguments;
  call_.weights = context_.resources.weights_of(number_);
  call_.user = this;
  call_.allocate_output = [](void* self, int64_t output, const int64_t* shape, int64_t rank) {
    return static_cast<Attempt*>(self)->new_output(output, {shape, shape + rank});
  };
  if (context_.resources.device() != nullptr) {
    run_on_gpu(arguments);
  } else {
    call_.pool = context_.pool;
    call_.arena = context_.temporaries;
    if (seconds != nullptr) {
      last_time_ = now();
      call_.after_launch = [](void* user, int64_t launch, const int64_t*) {
        Attempt& self = *static_cast<Attempt*>(user);
        const double time = now();
        self.launch_seconds_[launch] += time - std::exchange(self.last_time_, time);
      };
    }
    fill_in(arguments);
    variant_.entry(&call_);
    plait_arena_reset(call_.arena);
  }
  if (call_.status != PLAIT_OK || !gather(outputs)) return failure();
  if (seconds == nullptr) return PLAIT_SUCCESS;
  double* const by_kernel = launch_seconds_ + launches;
  for (int launch = 0; launch < launches; ++launch)
    by_kernel[variant_.kernel_of_launch.items[launch]] += launch_seconds_[launch];
  *seconds = by_kernel;
  return PLAIT_SUCCESS;
}

}  // namespace

int32_t run(plait_context& context, const plait_value* inputs, plait_value* outputs,
            const double** seconds) {
  if (context.resources.is_inherited()) {
    fault("a library for %s cannot be used after a fork, which no GPU's driver survives",
          kImage.model->target);
    return PLAIT_BAD_DEVICE;
  }
  if (!validate(inputs)) return PLAIT_BAD_INPUT;
  if (!context.resources.has_its_weights()) return PLAIT_BAD_FILE;
  const StopCheck stop(context.wants_stop, context.stop_user);
  const plait_context::Shelf& shelf = context.shelves[context.next_shelf];
  plait_arena_reset(shelf.host);
  if (shelf.device != nullptr) shelf.device->reset();

  // The reason that is given is that of the variant which came nearest to serving.
  int64_t most_terms_kept = -1;
  for (int number = 0; number < kImage.variants.count; ++number) {
    const plait_variant& variant = kImage.variants.items[number];
    if (const plait_term* term = broken_term(variant, inputs, context.resources.device())) {
      if (term - variant.terms.items <= most_terms_kept) continue;
      most_terms_kept = term - variant.terms.items;
      fault("it assumes that %s", term->text);
      continue;
    }
    const int32_t result = Attempt(context, number, inputs).run(outputs, seconds);
    if (!context.resources.has_its_weights()) return PLAIT_BAD_FILE;
    if (result == PLAIT_SUCCESS) {
      context.last_variant = number;
      context.next_shelf = 1 - context.next_shelf;
    }
    if (result != PLAIT_NOT_COMPILED) return result;
    most_terms_kept = INT64_MAX;
  }
  fault(
      "the library was not compiled for this call: %s. Compile it with such a call, by `plait "
      "compile --input NAME=FILE.npy` or `program.save(path, calls=[inputs])`",
      last_fault());
  return PLAIT_NOT_COMPILED;
}

}  // namespace plait::runtime
