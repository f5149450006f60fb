#include "runtime/standalone/calls.hpp"

#include <cinttypes>
#include <cstdio>

namespace plait::runtime {
namespace {

/// Host memory that CUDA or HIP has pinned.
constexpr int32_t kCudaHost = 3;
constexpr int32_t kHipHost = 11;

const plait_tensor& tensor_at(const plait_value* inputs, plait_place place) {
  return inputs[place.parameter].tensors[place.element];
}

int64_t size_at(const plait_value* inputs, plait_place place) {
  return tensor_at(inputs, place).shape[place.axis];
}

bool is_on_host(const plait_tensor& tensor) {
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

bool conforms(const plait_tensor& tensor, const plait_port& port) {
  const auto allows = [](int64_t declared, int64_t size) {
    return declared < 0 || declared == size;
  };
  return tensor.dtype.code == port.code && tensor.dtype.bits == port.bits &&
         tensor.dtype.lanes == 1 &&
         (port.rank < 0 || std::ranges::equal(std::span(port.shape, port.rank),
                                              std::span(tensor.shape, tensor.ndim), allows));
}

/// Adds "f32[2, 3]" to the fault.
bool add_type_of(const plait_tensor& tensor) {
  const auto types = items_of(kImage.types);
  const auto type = std::ranges::find_if(types, [&](const plait_type& known) {
    return known.name != nullptr && known.code == tensor.dtype.code &&
           known.bits == tensor.dtype.bits && tensor.dtype.lanes == 1;
  });
  if (type != types.end()) {
    fault("%s%s[", last_fault(), type->name);
  } else {
    fault("%s(code %d, %d bits, %d lanes)[", last_fault(), tensor.dtype.code, tensor.dtype.bits,
          tensor.dtype.lanes);
  }
  for (int axis = 0; axis < tensor.ndim; ++axis)
    fault("%s%s%" PRId64, last_fault(), axis > 0 ? ", " : "", tensor.shape[axis]);
  return fault("%s]", last_fault());
}

bool validate_tensor(const plait_tensor& tensor, int input) {
  const char* name = kImage.input_names.items[input];
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr))
    return fault("input %s has %d axes, and needs a size for each", name, tensor.ndim);
  if (!conforms(tensor, kImage.model->inputs[input]) || bytes_of(tensor) < 0) {
    fault("input %s must be %s, but it is ", name, kImage.input_types.items[input]);
    return add_type_of(tensor);
  }
  if (tensor.data == nullptr && bytes_of(tensor) > 0) return fault("input %s has no data", name);
  if (!is_row_major(tensor)) return fault("input %s must be row-major, without gaps", name);
  return is_on_host(tensor) || is_on_gpu(tensor) ||
         fault("input %s is on device %d of DLPack's type %d, which a library for %s cannot read",
               name, tensor.device.device_id, tensor.device.device_type, kImage.model->target);
}

bool validate_value(const plait_value& value, int input) {
  const plait_port& port = kImage.model->inputs[input];
  const char* name = kImage.input_names.items[input];
  if (value.form == PLAIT_ABSENT)
    return port.is_optional != 0 || port.has_default != 0 || fault("input %s is missing", name);
  const bool has_form = port.is_sequence != 0 ? value.form == PLAIT_SEQUENCE && value.count >= 0
                                              : value.form == PLAIT_TENSOR && value.count == 1;
  if (!has_form || (value.count > 0 && value.tensors == nullptr)) {
    return fault("input %s must be %s, but it is a %s with a count of %" PRId64, name,
                 kImage.input_types.items[input],
                 value.form == PLAIT_SEQUENCE ? "sequence" : "tensor", value.count);
  }
  return std::all_of(value.tensors, value.tensors + value.count,
                     [&](const plait_tensor& tensor) { return validate_tensor(tensor, input); });
}

bool holds(const plait_tensor& tensor, const char* bytes, int64_t count, Device* device) {
  if (count == 0) return true;
  if (!is_on_gpu(tensor)) return std::memcmp(data_of(tensor), bytes, count) == 0;
  List<char> copy;
  Queue* queue = device->common_queue();
  return copy.resize(count) && device->read(queue, copy.begin(), data_of(tensor), count) &&
         device->finish(queue) && std::memcmp(copy.begin(), bytes, count) == 0;
}

bool is_kept(const plait_term& term, const plait_value* inputs, Device* device) {
  const plait_value& value = inputs[term.place.parameter];
  switch (term.kind) {
    case plait_term::PLAIT_TERM_FORM:
      return value.form == term.form && (value.form == PLAIT_ABSENT || value.count == term.number);
    case plait_term::PLAIT_TERM_RANK: return tensor_at(inputs, term.place).ndim == term.number;
    case plait_term::PLAIT_TERM_SIZE: return size_at(inputs, term.place) == term.number;
    case plait_term::PLAIT_TERM_EQUAL:
      return size_at(inputs, term.place) == size_at(inputs, term.other);
    case plait_term::PLAIT_TERM_ELEMENTS: break;
  }
  return holds(tensor_at(inputs, term.place), term.bytes, term.number, device);
}

/// Replaces the last such mark in the fault, since the name of a node comes first.
void fill_in(const char* mark, int64_t value) {
  const char* const text = last_fault();
  const char* last = nullptr;
  for (const char* at = text; (at = std::strstr(at, mark)) != nullptr; ++at) last = at;
  if (last != nullptr)
    fault("%.*s%" PRId64 "%s", static_cast<int>(last - text), text, value, last + strlen(mark));
}

}  // namespace

int64_t bytes_of(const plait_tensor& tensor) {
  constexpr int64_t kMostBytes = int64_t{1} << 57;
  int64_t bound = tensor.dtype.bits / 8;
  bool is_empty = false;
  for (const int64_t size : std::span(tensor.shape, tensor.ndim)) {
    if (size < 0 || __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound)) return -1;
    is_empty |= size == 0;
  }
  return is_empty ? 0 : bound > kMostBytes ? -1 : bound;
}

bool is_on_gpu(const plait_tensor& tensor) {
  const plait_model& model = *kImage.model;
  return (model.device_type == PLAIT_CUDA || model.device_type == PLAIT_HIP) &&
         tensor.device.device_type == model.device_type &&
         tensor.device.device_id == model.device_id;
}

bool validate(const plait_value* inputs) {
  for (int input = 0; input < kImage.model->input_count; ++input) {
    if (!validate_value(inputs[input], input)) return false;
  }
  return true;
}

const plait_term* broken_term(const plait_variant& variant, const plait_value* inputs,
                              Device* device) {
  for (const plait_term& term : items_of(variant.terms)) {
    if (!is_kept(term, inputs, device)) return &term;
  }
  return nullptr;
}

void describe_check(const plait_variant& variant, const plait_call& call,
                    const plait_value* inputs) {
  const plait_check& check = variant.checks.items[call.check];
  fault("%s", check.message);
  fill_in("{found}", call.found);
  fill_in("{limit}", call.limit);
  if (check.is_about_sizes == 0 || variant.sizes.count == 0) return;
  for (const plait_size& size : items_of(variant.sizes)) {
    fault("%s%s%s = %" PRId64, last_fault(), &size == variant.sizes.items ? " (here " : ", ",
          size.name, size_at(inputs, size.place));
  }
  fault("%s)", last_fault());
}

}  // namespace plait::runtime
