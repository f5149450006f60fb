#include "runtime/model/calls.hpp"

#include <cinttypes>
#include <cstdio>

namespace plait::runtime {
namespace {

using Place = Binding::Place;
using Term = Binding::Term;

/// An input, or the memory for an output, in messages.
struct Role {
  const char* kind;
  const char* name;
  const char* verb = "read";
};

bool has_sizes(const plait_tensor& tensor, Role role) {
  return (tensor.ndim >= 0 && (tensor.ndim == 0 || tensor.shape != nullptr)) ||
         fault("%s %s has %d axes, and needs a size for each", role.kind, role.name, tensor.ndim);
}

bool is_dense(const plait_tensor& tensor, Role role) {
  if (tensor.data == nullptr && bytes_of(tensor) > 0)
    return fault("%s %s has no data", role.kind, role.name);
  return is_row_major(tensor) ||
         fault("%s %s must be row-major, without gaps", role.kind, role.name);
}

bool is_within_reach(const plait_tensor& tensor, Role role, Tables<Interface> interface) {
  const int32_t type = tensor.device.device_type;
  const int32_t number = tensor.device.device_id;
  if (is_on_host(tensor) || (type == interface->device_type && number == interface->device_id))
    return true;
  const char* const target = interface.text(interface->target);
  if (type != PLAIT_CUDA && type != PLAIT_HIP) {
    return fault("%s %s is on device %d of DLPack's type %d, which a program for %s cannot %s",
                 role.kind, role.name, number, type, target, role.verb);
  }
  const char* const family = type == PLAIT_CUDA ? "cuda" : "hip";
  return fault(
      "%s %s is on %s@%d, but the program is for %s; it cannot %s that memory, so move it to the "
      "host, or compile for %s@%d",
      role.kind, role.name, family, number, target, role.verb, family, number);
}

bool conforms(const plait_tensor& tensor, const Interface::Input& input,
              Tables<Interface> interface) {
  const auto allows = [](int64_t declared, int64_t size) {
    return declared < 0 || declared == size;
  };
  return has_type(tensor, interface[&Interface::types][input.element_type]) &&
         (!input.has_shape ||
          std::ranges::equal(interface[input.shape], shape_of(tensor), allows)) &&
         bytes_of(tensor) >= 0;
}

bool is_valid(const plait_value& value, const Interface::Input& input,
              Tables<Interface> interface) {
  const Role role{"input", interface.text(input.name)};
  const auto refuse = [&] {
    return fault("input %s must be %s, but", role.name, interface.text(input.type));
  };
  if (value.form != (input.is_sequence ? PLAIT_SEQUENCE : PLAIT_TENSOR)) {
    refuse();
    return fault("%s it is a %s", last_fault(),
                 value.form == PLAIT_SEQUENCE ? "sequence" : "tensor");
  }
  if ((input.is_sequence ? value.count < 0 : value.count != 1) ||
      (value.count > 0 && value.tensors == nullptr)) {
    refuse();
    return fault("%s it holds %" PRId64 " arrays", last_fault(),
                 value.tensors != nullptr ? value.count : 0);
  }
  for (int64_t n = 0; n < value.count; ++n) {
    const plait_tensor& tensor = value.tensors[n];
    if (!has_sizes(tensor, role)) return false;
    if (!conforms(tensor, input, interface)) {
      refuse();
      if (input.is_sequence) fault("%s its element %" PRId64 " is ", last_fault(), n);
      if (!input.is_sequence) fault("%s it is ", last_fault());
      return add_type_of(tensor, interface);
    }
    if (!is_dense(tensor, role)) return false;
  }
  return true;
}

const plait_tensor& tensor_at(const plait_value* inputs, Place place) {
  return inputs[place.parameter].tensors[place.element];
}

int64_t size_at(const plait_value* inputs, Place place) {
  return tensor_at(inputs, place).shape[place.axis];
}

bool holds(const plait_tensor& tensor, std::span<const char> bytes, Device* device) {
  if (bytes.empty()) return true;
  if (is_on_host(tensor)) return std::memcmp(data_of(tensor), bytes.data(), bytes.size()) == 0;
  if (device == nullptr) return false;
  List<char> copy;
  Queue* queue = device->common_queue();
  return copy.resize(std::ssize(bytes)) &&
         device->read(queue, copy.begin(), data_of(tensor), copy.size()) && device->finish(queue) &&
         std::ranges::equal(copy, bytes);
}

bool is_kept(const Term& term, Tables<Binding> binding, const plait_value* inputs, Device* device) {
  const plait_value& value = inputs[term.place.parameter];
  switch (term.kind) {
    case Term::Kind::Form:
      return value.form == term.form && (value.form == PLAIT_ABSENT || value.count == term.number);
    case Term::Kind::Rank: return tensor_at(inputs, term.place).ndim == term.number;
    case Term::Kind::Size: return size_at(inputs, term.place) == term.number;
    case Term::Kind::Equal: return size_at(inputs, term.place) == size_at(inputs, term.other);
    case Term::Kind::Elements: break;
  }
  return holds(tensor_at(inputs, term.place), binding[term.bytes], device);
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

bool are_valid(Tables<Interface> interface, const plait_value* inputs) {
  const auto declared = interface[&Interface::inputs];
  for (size_t n = 0; n < declared.size(); ++n) {
    if (inputs[n].form != PLAIT_ABSENT || declared[n].may_be_absent) continue;
    return fault("input %s is missing; %s", interface.text(declared[n].name),
                 interface.text(interface->input_names));
  }
  for (size_t n = 0; n < declared.size(); ++n) {
    if (inputs[n].form != PLAIT_ABSENT && !is_valid(inputs[n], declared[n], interface))
      return false;
  }
  return true;
}

bool are_within_reach(Tables<Interface> interface, const plait_value* inputs) {
  for (const Interface::Input& input : interface[&Interface::inputs]) {
    const plait_value& value = *inputs++;
    if (value.form == PLAIT_ABSENT) continue;
    for (const plait_tensor& tensor : std::span(value.tensors, value.count)) {
      if (!is_within_reach(tensor, {"input", interface.text(input.name)}, interface)) return false;
    }
  }
  return true;
}

bool are_usable(Tables<Interface> interface, const plait_tensor* const* destinations) {
  const auto outputs = interface[&Interface::outputs];
  for (size_t n = 0; n < outputs.size(); ++n) {
    if (destinations[n] == nullptr) continue;
    const plait_tensor& tensor = *destinations[n];
    const Role role{"the array for output", interface.text(outputs[n].name), "write"};
    if (!has_sizes(tensor, role) || !is_dense(tensor, role) ||
        !is_within_reach(tensor, role, interface)) {
      return false;
    }
    const Extent extent = Extent::of(tensor);
    for (size_t other = 0; other < n; ++other) {
      if (destinations[other] == nullptr || !extent.overlaps(Extent::of(*destinations[other])))
        continue;
      return fault("the arrays for outputs %s and %s overlap; each needs memory of its own",
                   interface.text(outputs[other].name), role.name);
    }
  }
  return true;
}

const Term* broken_term(Tables<Binding> binding, const plait_value* inputs, Device* device) {
  for (const Term& term : binding[&Binding::terms]) {
    if (!is_kept(term, binding, inputs, device)) return &term;
  }
  return nullptr;
}

void describe_check(Tables<Code> code, const plait_call& call) {
  const Code::Check& check = code[&Code::checks][call.check];
  fault("%s", code.text(check.message));
  fill_in("{found}", call.found);
  fill_in("{limit}", call.limit);
  const auto sizes = code[&Code::sizes];
  if (!check.is_about_sizes || sizes.empty()) return;
  for (const Code::Size& size : sizes) {
    fault("%s%s%s = %" PRId64, last_fault(), &size == sizes.data() ? " (here " : ", ",
          code.text(size.name), call.inputs[size.input].shape[size.axis]);
  }
  fault("%s)", last_fault());
}

}  // namespace plait::runtime
