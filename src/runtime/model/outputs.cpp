#include "runtime/model/outputs.hpp"

namespace plait::runtime {
namespace {

constexpr intptr_t kAllocatorAlignment = 64;
/// An atomic update of a narrower element swaps the word around it.
constexpr int64_t kDeviceWord = 4;

bool any_on_gpu(std::span<const plait_value> inputs) {
  return std::ranges::any_of(inputs, [](const plait_value& value) {
    return value.form != PLAIT_ABSENT &&
           !std::all_of(value.tensors, value.tensors + value.count, is_on_host);
  });
}

bool is_aligned(const plait_tensor& tensor) {
  const auto address = reinterpret_cast<uintptr_t>(data_of(tensor));
  if (is_on_host(tensor)) return address % (tensor.dtype.bits / 8) == 0;
  return address % kDeviceAlignment == 0 && bytes_of(tensor) % kDeviceWord == 0;
}

}  // namespace

bool Outputs::lacks_memory() {
  fault("out of memory");
  return refuse(PLAIT_NO_MEMORY);
}

const char* Outputs::name_of(int32_t result) const {
  return interface_.text(interface_[&Interface::outputs][result].name);
}

bool Outputs::prepare() {
  const int count = variant_.code->outputs.count;
  tensors_ = take<plait_tensor>(*shelf_.host, count);
  states_ = take<State>(*shelf_.host, count);
  inputs_ = take<Extent>(*shelf_.host, variant_.code->inputs.count);
  if (tensors_ == nullptr || states_ == nullptr || inputs_ == nullptr) return lacks_memory();
  const auto sources = variant_.binding[&Binding::sources];
  for (size_t n = 0; n < sources.size(); ++n) {
    if (const auto [parameter, element, axis] = sources[n]; parameter >= 0)
      inputs_[n] = Extent::of(request_.inputs[parameter].tensors[element]);
  }
  stay_on_gpu_ = variant_.device() != nullptr &&
                 any_on_gpu({request_.inputs, static_cast<size_t>(interface_->inputs.count)});
  if (request_.destinations == nullptr) return true;

  const auto results = variant_.binding[&Binding::results];
  for (int n = 0; n < std::ssize(results); ++n) {
    if (request_.destinations[n] == nullptr) continue;
    if (results[n].form != PLAIT_TENSOR || results[n].is_packed) {
      fault("output %s is %s, so it cannot go into an array", name_of(n),
            results[n].form == PLAIT_TENSOR     ? "of a rank that depends on data"
            : results[n].form == PLAIT_SEQUENCE ? "a sequence"
                                                : "absent");
      return refuse(PLAIT_BAD_INPUT);
    }
    states_[results[n].first].destination = request_.destinations[n];
    ++unchecked_destinations_;
  }
  return true;
}

plait_tensor Outputs::tensor_for(int64_t output, std::span<const int64_t> shape) const {
  const Interface::Type& type =
      interface_[&Interface::types][variant_.code[&Code::outputs][output].element_type];
  return {nullptr,
          {PLAIT_CPU, 0},
          static_cast<int32_t>(shape.size()),
          {static_cast<uint8_t>(type.code), static_cast<uint8_t>(type.bits), 1},
          const_cast<int64_t*>(shape.data())};
}

bool Outputs::expect(int64_t output, std::span<const int64_t> shape) {
  State& state = states_[output];
  if (refusal_ != PLAIT_SUCCESS) return false;
  if (state.destination == nullptr || state.is_expected) return true;
  const plait_tensor& given = *state.destination;
  const plait_tensor wanted = tensor_for(output, shape);
  if (!has_type(given, {{}, wanted.dtype.code, wanted.dtype.bits}) ||
      !std::ranges::equal(shape_of(given), shape)) {
    fault("the array for output %s must be ", name_of(result_of(output)));
    add_type_of(wanted, interface_);
    fault("%s, but it is ", last_fault());
    add_type_of(given, interface_);
    return refuse(PLAIT_BAD_INPUT);
  }
  state.is_expected = true;
  --unchecked_destinations_;
  return true;
}

void* Outputs::obtain(int64_t output, std::span<const int64_t> shape) {
  if (!expect(output, shape)) return nullptr;
  return states_[output].destination != nullptr ? in_destination(output)
                                                : in_new_memory(output, shape);
}

bool Outputs::may_write_directly(int64_t output) const {
  const Extent extent = Extent::of(tensors_[output]);
  if (unchecked_destinations_ > 0 || extent.begin == extent.end || !is_aligned(tensors_[output]))
    return false;
  const Code::Output& written = variant_.code[&Code::outputs][output];
  const auto inputs = variant_.code[&Code::inputs];
  for (int32_t input = 0; input < std::ssize(inputs); ++input) {
    if (inputs[input].last_read < written.first_write) continue;
    const Extent& other = inputs_[input];
    const bool is_taken_over =
        extent == other && std::ranges::count(variant_.code[written.takes_over], input) > 0;
    if (extent.overlaps(other) && !is_taken_over) return false;
  }
  return true;
}

void* Outputs::in_destination(int64_t output) {
  const plait_tensor& tensor = tensors_[output] = *states_[output].destination;
  if (call_.lane != nullptr && is_on_host(tensor)) return downloaded_to(tensor);
  if (!may_write_directly(output)) return staged(output);
  has_written_ = true;
  return data_of(tensor);
}

void* Outputs::staged(int64_t output) {
  return states_[output].staged = plait_rt_reserve(&call_, bytes_of(tensors_[output]));
}

void* Outputs::downloaded_to(const plait_tensor& tensor) {
  void* on_gpu = call_.lane->reserve(call_, bytes_of(tensor));
  if (on_gpu != nullptr) call_.lane->download(call_, data_of(tensor), on_gpu, bytes_of(tensor));
  return on_gpu;
}

void* Outputs::in_new_memory(int64_t output, std::span<const int64_t> shape) {
  auto* const kept_shape = take<int64_t>(*shelf_.host, std::ssize(shape));
  if (kept_shape == nullptr) return nullptr;
  std::ranges::copy(shape, kept_shape);
  plait_tensor& tensor = tensors_[output] = tensor_for(output, {kept_shape, shape.size()});

  const int32_t result = result_of(output);
  const Binding::Result& whole = variant_.binding[&Binding::results][result];
  const bool is_shapes = whole.is_packed && output != whole.first;
  const bool is_allocated = request_.allocator != nullptr && !is_shapes;
  if (stay_on_gpu_ && !is_shapes) tensor.device = {interface_->device_type, interface_->device_id};
  const int64_t bytes = bytes_of(tensor);
  tensor.data = bytes < 0            ? nullptr
                : is_allocated       ? request_.allocator(request_.user, result, &tensor)
                : is_on_host(tensor) ? reserve(*shelf_.host, bytes)
                                     : shelf_.device->reserve(bytes);
  if (tensor.data == nullptr) {
    fault("out of memory for output %s", name_of(result));
    refuse(PLAIT_NO_MEMORY);
    return nullptr;
  }
  const Allocated lies = is_allocated ? request_.allocated : Allocated::Apart;
  if (lies == Allocated::ToBeChecked && !accepts_allocated(output)) return nullptr;
  if (lies == Allocated::Anywhere && call_.lane == nullptr && !may_write_directly(output))
    return staged(output);
  return call_.lane != nullptr && is_on_host(tensor) ? downloaded_to(tensor) : tensor.data;
}

bool Outputs::accepts_allocated(int64_t output) {
  const Extent extent = Extent::of(tensors_[output]);
  const int32_t result = result_of(output);
  if (extent.begin % kAllocatorAlignment != 0) {
    fault("the allocator's memory for output %d is not aligned to 64 bytes", result);
    return refuse(PLAIT_BAD_INPUT);
  }
  for (int input = 0; input < variant_.code->inputs.count; ++input) {
    if (!extent.overlaps(inputs_[input])) continue;
    fault("the allocator's memory for output %d overlaps an input; it must be apart from them all",
          result);
    return refuse(PLAIT_BAD_INPUT);
  }
  for (int other = 0; other < variant_.code->outputs.count; ++other) {
    const State& state = states_[other];
    if (!extent.overlaps(state.destination ? Extent::of(*state.destination) : state.allocated))
      continue;
    fault("the allocator's memory for output %d overlaps that for output %d; each needs its own",
          result, result_of(other));
    return refuse(PLAIT_BAD_INPUT);
  }
  states_[output].allocated = extent;
  return true;
}

void Outputs::deliver() {
  if (request_.destinations != nullptr && call_.lane != nullptr) call_.lane->await_checks(call_);
  for (int output = 0; output < variant_.code->outputs.count; ++output) {
    const plait_tensor& tensor = tensors_[output];
    const void* const staged = states_[output].staged;
    if (staged == nullptr || bytes_of(tensor) == 0) continue;
    if (call_.lane == nullptr) {
      std::memcpy(data_of(tensor), staged, bytes_of(tensor));
    } else {
      call_.lane->copy(call_, data_of(tensor), staged, bytes_of(tensor));
    }
  }
}

bool Outputs::unpack(plait_value& value) {
  const plait_tensor& shapes = value.tensors[1];
  plait_tensor next = value.tensors[0];
  next.ndim = static_cast<int32_t>(shapes.shape[1]);
  next.shape = static_cast<int64_t*>(shapes.data);
  auto* const parts = take<plait_tensor>(*shelf_.host, shapes.shape[0]);
  if (parts == nullptr) return lacks_memory();
  for (plait_tensor& part : std::span(parts, shapes.shape[0])) {
    part = next;
    next.data = data_of(part) + bytes_of(part);
    next.shape += next.ndim;
  }
  value.count = shapes.shape[0];
  value.tensors = parts;
  return true;
}

bool Outputs::gather(plait_value* values) {
  const auto results = variant_.binding[&Binding::results];
  for (size_t n = 0; n < results.size(); ++n) {
    const Binding::Result& result = results[n];
    const int32_t type = result.tensors > 0
                             ? variant_.code[&Code::outputs][result.first].element_type
                             : interface_[&Interface::outputs][n].element_type;
    values[n] = {result.form, type, result.tensors, tensors_ + result.first};
    if (result.is_packed && !unpack(values[n])) return false;
  }
  return true;
}

}  // namespace plait::runtime
