#include "driver/standalone/tables.hpp"

#include <fmt/format.h>

#include <set>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "driver/device.hpp"
#include "driver/standalone/embedded.hpp"
#include "driver/store/digest.hpp"
#include "lower/lower.hpp"
#include "plait/plait.h"
#include "runtime/standalone/image.h"

namespace plait::driver {
namespace {

using Form = Value::Form;
using Place = Binding::Place;
using Items = std::vector<std::string>;

static_assert(int(Form::Tensor) == PLAIT_TENSOR && int(Form::Sequence) == PLAIT_SEQUENCE &&
              int(Form::Absent) == PLAIT_ABSENT);

// C's spellings.

std::string literal(std::string_view text) {
  std::string spelled = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    if (is_plain) spelled += static_cast<char>(c);
    if (!is_plain) spelled += fmt::format("\\{:03o}", c);
  }
  return spelled + '"';
}

template <class... Fields>
std::string record(const Fields&... fields) {
  return fmt::format("{{{}}}", fmt::join(Items{fmt::to_string(fields)...}, ", "));
}

std::string array(std::string_view type, const Items& items) {
  return items.empty() ? "0" : fmt::format("(const {}[]){{{}}}", type, fmt::join(items, ",\n"));
}

std::string list(std::string_view type, const Items& items) {
  return record(array(type, items), items.size());
}

std::string numbers(const std::vector<int>& values) {
  return list("int32_t", mapped(values, [](int value) { return std::to_string(value); }));
}

std::string texts(const Items& values) { return list("plait_text", mapped(values, literal)); }

std::string spelled(Place place) { return record(place.parameter, place.element, place.axis); }

// The model's interface.

/// DLPack's code for the type.
int code_of(DType dtype) {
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
  if (bit_width(dtype) < 8) return PLAIT_UINT;
  return is_float(dtype) ? PLAIT_FLOAT : is_signed(dtype) ? PLAIT_INT : PLAIT_UINT;
}

std::string types() {
  Items items;
  for (const DType dtype : all_dtypes()) {
    const auto number = static_cast<size_t>(dtype);
    items.resize(std::max(items.size(), number + 1), "{0}");
    items[number] = record(literal(name_of(dtype)), code_of(dtype), 8 * size_of(dtype));
  }
  return list("plait_type", items);
}

std::string port(const TensorInfo& info, bool has_default) {
  if (info.name.find('\0') != std::string::npos)
    fail<UnsupportedError>("the name {} holds a NUL, which C cannot pass", quote(info.name));
  Items sizes;
  Items names;
  for (const Dim& dim : info.shape) {
    const auto* name = std::get_if<std::string>(&dim);
    sizes.push_back(name != nullptr ? "-1" : std::to_string(std::get<int64_t>(dim)));
    names.push_back(name != nullptr ? literal(*name) : "0");
  }
  return record(literal(info.name), int(info.dtype), code_of(info.dtype), 8 * size_of(info.dtype),
                int(info.is_sequence), int(info.is_optional), int(has_default),
                info.has_shape ? std::ssize(info.shape) : -1, array("int64_t", sizes),
                array("plait_text", names));
}

std::string model(const Contents& contents) {
  const auto& [inputs, defaults, outputs] = contents.signature;
  Items ports = mapped(inputs, [](const TensorInfo& info) { return port(info, false); });
  append(ports, mapped(defaults, [](const TensorInfo& info) { return port(info, true); }));
  std::pair<int, int> device{PLAIT_CPU, 0};
  if (const std::optional<DeviceKernels>& kernels = contents.variants[0].artifact.device)
    device = {dlpack_code_of(kernels->gpu), ordinal_in(kernels->gpu.name)};
  return record(
      "PLAIT_ABI_VERSION", literal(fmt::format("plait {}", version())), literal(contents.target),
      device.first, device.second, ports.size(), outputs.size(), array("plait_port", ports),
      array("plait_port",
            mapped(outputs, [](const TensorInfo& info) { return port(info, false); })),
      "plait_own_error, plait_own_create_context, plait_own_destroy_context, plait_own_run, "
      "plait_own_run_values, plait_own_set_allocator, plait_own_kernels, plait_own_set_stop_check");
}

// Variants.

/// "[0, 2]", or the start of a long list.
std::string elements_text(const Array& array) {
  constexpr int64_t kMostShown = 8;
  Items shown;
  for (int64_t n = 0; n < std::min(array.count(), kMostShown); ++n) {
    shown.push_back(is_float(array.dtype()) ? fmt::to_string(array.real_at(n))
                                            : fmt::to_string(array.integer_at(n)));
  }
  return fmt::format("[{}{}]", fmt::join(shown, ", "), array.count() > kMostShown ? ", ..." : "");
}

/// What Binding::serves tests, as a list.
class Terms {
 public:
  Terms(const Binding& binding, const std::vector<TensorInfo>& parameters)
      : parameters_(parameters) {
    for (int n = 0; n < std::ssize(binding.layouts); ++n) add_layout(n, binding.layouts[n]);
    for (const auto& [place, size] : binding.fixed_sizes) add_size(place, size);
    for (const auto& [place, other] : binding.equal_sizes) {
      add("EQUAL", place, fmt::format("{} equals {}", axis(place), axis(other)),
          ".other = " + spelled(other));
    }
    for (const auto& [parameter, array] : binding.assumed_values) {
      Place place{parameter, 0, 0};
      for (; place.axis < std::ssize(array.shape()); ++place.axis)
        add_size(place, array.shape()[place.axis]);
      add("ELEMENTS", place, fmt::format("{} is {}", tensor(place), elements_text(array)),
          fmt::format(".number = {}, .bytes = {}", array.bytes(), literal(bytes_of(array))));
    }
  }

  std::string text() const { return list("plait_term", items_); }

 private:
  std::string input(int parameter) const { return "input " + quote(parameters_[parameter].name); }
  std::string tensor(Place place) const {
    if (!parameters_[place.parameter].is_sequence) return input(place.parameter);
    return fmt::format("element {} of {}", place.element, input(place.parameter));
  }
  std::string axis(Place place) const {
    return fmt::format("axis {} of {}", place.axis, tensor(place));
  }

  void add(std::string_view kind, Place place, const std::string& text, const std::string& rest) {
    items_.push_back(fmt::format("{{.kind = PLAIT_TERM_{}, .place = {}, .text = {}, {}}}", kind,
                                 spelled(place), literal(text), rest));
  }

  void add_size(Place place, int64_t size) {
    add("SIZE", place, fmt::format("{} has the size {}", axis(place), size),
        fmt::format(".number = {}", size));
  }

  void add_layout(int parameter, const Binding::Layout& layout) {
    const size_t count = layout.arrays.size();
    const std::string is = layout.form == Form::Absent   ? "is left out"
                           : layout.form == Form::Tensor ? "is given"
                                                         : fmt::format("has the length {}", count);
    add("FORM", {parameter, 0}, input(parameter) + " " + is,
        fmt::format(".form = {}, .number = {}", int(layout.form), count));
    for (Place place{parameter, 0}; place.element < std::ssize(layout.arrays); ++place.element) {
      const size_t rank = layout.arrays[place.element].second;
      add("RANK", place, fmt::format("{} has the rank {}", tensor(place), rank),
          fmt::format(".number = {}", rank));
    }
  }

  const std::vector<TensorInfo>& parameters_;
  Items items_;
};

std::string graph_outputs(const Compiled& variant) {
  Items items;
  for (size_t result = 0; result < variant.binding.results.size(); ++result) {
    const frontend::Imported::Output& output = variant.binding.results[result];
    for (int n = 0; n < output.tensors; ++n) {
      const DType dtype = variant.artifact.manifest.outputs[items.size()].dtype;
      items.push_back(record(result, int(dtype), int(output.is_packed && n == 1)));
    }
  }
  return list("plait_graph_output", items);
}

std::string checks(const Compiled& variant) {
  Items items;
  for (const CheckInfo& check : variant.artifact.manifest.checks) {
    items.push_back(record(literal(check.message), int(check.about != CheckInfo::About::Values),
                           int(variant.binding.is_guard(static_cast<int>(items.size())))));
  }
  return list("plait_check", items);
}

std::string sizes(const Compiled& variant) {
  Items items;
  std::set<std::string> seen;
  for (size_t input = 0; input < variant.binding.sources.size(); ++input) {
    std::optional<Place> place = variant.binding.sources[input];
    for (const Dim& dim : variant.artifact.manifest.inputs[input].shape) {
      const auto* name = std::get_if<std::string>(&dim);
      if (name != nullptr && seen.insert(*name).second)
        items.push_back(record(literal(quote(*name)), spelled(*place)));
      ++place->axis;
    }
  }
  return list("plait_size", items);
}

std::string kernels(const Manifest& manifest) {
  Items items = mapped(manifest.kernels, [](const KernelInfo& kernel) {
    Items origins = mapped(kernel.origins, literal);
    origins.emplace_back("0");
    return record(literal(kernel.name), literal(kernel.source), array("plait_text", origins));
  });
  items.emplace_back("{0}");
  return list("plait_kernel_info", items);
}

/// The last fields of a plait_variant.
std::string gpu_kernels(const DeviceKernels& device) {
  const Items items = mapped(device.sources.kernels, [](const codegen::KernelSource& kernel) {
    // A new field must be passed on, to runtime/standalone/resources.cpp.
    const auto& [name, text, pointers, scalars, threads, shared_bytes, checks, starts_early] =
        kernel;
    return record(literal(name), literal(text), pointers, scalars, threads, shared_bytes,
                  int(checks), int(starts_early));
  });
  return fmt::format("{}, {}, {}, {}", literal(device.sources.prelude),
                     list("plait_gpu_kernel", items), texts(device.options),
                     numbers(device.source_of_launch));
}

std::string entry_of(size_t number) { return prefix_of_variant(number) + lower::kEntry; }

std::string variant(const Contents& contents, const Parameters& parameters, size_t number) {
  const Compiled& compiled = contents.variants[number];
  const Binding& binding = compiled.binding;
  const Artifact& artifact = compiled.artifact;
  const Items sources = mapped(binding.sources, [](const std::optional<Place>& place) {
    return spelled(place.value_or(Place{-1, 0}));
  });
  const Items results = mapped(binding.results, [](const frontend::Imported::Output& output) {
    return record(int(output.form), output.tensors, int(output.is_packed));
  });
  return record(entry_of(number), contents.weight_offsets[number], artifact.weights.bytes(),
                Terms(binding, parameters.all()).text(), list("plait_place", sources),
                graph_outputs(compiled), list("plait_result", results), checks(compiled),
                sizes(compiled), kernels(artifact.manifest),
                numbers(artifact.manifest.kernel_of_launch),
                artifact.device ? gpu_kernels(*artifact.device) : "0");
}

std::string gpu(const std::optional<DeviceKernels>& device) {
  if (!device) return "{0}";
  const runtime::Needs needs = needs_of(device->gpu);
  return record("plait_own_open_device", literal(needs.architecture), needs.subgroup,
                needs.group_threads, needs.shared_bytes, int(needs.f64), int(needs.wide_atomics));
}

std::string side_file(const Contents& contents) {
  const Items parts = mapped(contents.weights, [](const Piece& piece) {
    const std::string_view bytes = bytes_of(piece.bytes);
    const uint64_t checksum = plait_own_checksum(bytes.data(), std::ssize(bytes), 0);
    return record(piece.offset, bytes.size(), fmt::format("{}u", checksum));
  });
  return record(literal(contents.side_file), list("plait_part", parts), "plait_own_checksum");
}

std::string image(const Contents& contents) {
  const Parameters parameters(contents.signature);
  Items extensions;
  Items variants;
  for (const Compiled& compiled : contents.variants) {
    for (const std::string& name : compiled.artifact.processor.extensions)
      add_unique(extensions, name);
    variants.push_back(variant(contents, parameters, variants.size()));
  }
  const bool is_inside = contents.side_file.empty();
  return record("&model", texts(extensions), types(),
                texts(mapped(parameters.all(), [](const auto& info) { return quote(info.name); })),
                texts(mapped(parameters.all(), type_text)), list("plait_variant", variants),
                is_inside ? "plait_weights" : "0", is_inside ? "{0}" : side_file(contents),
                contents.weight_bytes, gpu(contents.variants[0].artifact.device));
}

}  // namespace

std::string prefix_of_variant(size_t number) { return fmt::format("v{}_", number); }

std::string source_of(const Contents& contents) {
  std::string text = "#include \"runtime/standalone/image.h\"\n";
  if (contents.side_file.empty()) {
    text += fmt::format(R"(
__asm__(".pushsection .plait.weights, \"a\"\n.balign 4096\n"
        "plait_weights: .incbin \"{}\"\n.byte 0\n.popsection");
extern __attribute__((visibility("hidden"))) const char plait_weights[];
)",
                        kWeightsFile);
  }
  for (size_t number = 0; number < contents.variants.size(); ++number)
    text += fmt::format("void {}(plait_call* call);\n", entry_of(number));
  return text + fmt::format(R"(
static const plait_model model = {};
const plait_image plait_own_image = {};
const plait_model* plait_entry(void) {{ return &model; }}
const plait_model* plait_get_{}(void) {{ return &model; }}
)",
                            model(contents), image(contents), contents.name);
}

std::string header_of(const Contents& contents) {
  std::string ports;
  const auto describe = [&](std::string_view role, const std::vector<TensorInfo>& all, int first) {
    // No line can end in a backslash, which would continue the comment.
    for (const TensorInfo& info : all)
      ports +=
          fmt::format("//   {} {}: {}, {}\n", role, first++, quote(info.name), type_text(info));
  };
  const auto& [inputs, defaults, outputs] = contents.signature;
  describe("input", inputs, 0);
  describe("input with a default", defaults, static_cast<int>(inputs.size()));
  describe("output", outputs, 0);
  return fmt::format(R"(// A model, compiled by plait {0} for {1}.
//
{2}#ifndef PLAIT_GET_{3}
#define PLAIT_GET_{3} plait_get_{3}

{4}
#ifdef __cplusplus
extern "C"
#endif
const plait_model* plait_get_{3}(void);

#endif
)",
                     version(), quote(contents.target), ports, contents.name, public_header());
}

}  // namespace plait::driver
