#include "driver/store/library/c_source.hpp"

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/device.hpp"
#include "driver/program/tables.hpp"
#include "driver/store/digest.hpp"
#include "driver/store/library/embedded.hpp"
#include "lower/lower.hpp"
#include "plait/plait.h"
#include "runtime/standalone/image.h"

namespace plait::driver {
namespace {

using Items = std::vector<std::string>;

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

std::string texts(const Items& values) { return list("plait_text", mapped(values, literal)); }

// The model's interface.

std::string whole_literal(std::string_view role, const std::string& text) {
  if (text.find('\0') != std::string::npos)
    fail<UnsupportedError>("the {} {} holds a NUL, which C cannot pass", role, quote(text));
  return literal(text);
}

std::string port(const TensorInfo& info, bool has_default) {
  Items sizes;
  Items names;
  for (const Dim& dim : info.shape) {
    const auto* name = std::get_if<std::string>(&dim);
    sizes.push_back(name != nullptr ? "-1" : std::to_string(std::get<int64_t>(dim)));
    names.push_back(name != nullptr ? literal(*name) : "0");
  }
  return record(whole_literal("name", info.name), int(info.dtype),
                code_of(info.dtype, TypeCodes::Dlpack), 8 * size_of(info.dtype),
                int(info.is_sequence), int(info.is_optional), int(has_default),
                info.has_shape ? std::ssize(info.shape) : -1, array("int64_t", sizes),
                array("plait_text", names));
}

std::string port_labels(const NamedLabels& all, const TensorInfo& output) {
  const auto found = all.find(output.name);
  if (found == all.end()) return "{0}";
  const auto& [of, items] = found->second;
  Items strings;
  Items integers;
  for (const Labels::Item& item : items) {
    if (const auto* text = std::get_if<std::string>(&item)) {
      strings.push_back(whole_literal("label", *text));
    } else {
      // C has no literal for the lowest integer.
      integers.push_back(fmt::format("(int64_t){}u", uint64_t(std::get<int64_t>(item))));
    }
  }
  return record(int(of), items.size(), array("plait_text", strings), array("int64_t", integers));
}

std::string model(const Contents& contents) {
  const auto& [inputs, defaults, outputs, labels] = contents.parameters.signature();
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
      "plait_own_run_values, plait_own_set_allocator, plait_own_kernels, plait_own_set_stop_check, "
      "plait_own_run_into, plait_own_run_values_into",
      array("plait_labels", mapped(outputs, std::bind_front(port_labels, std::cref(labels)))));
}

// Variants.

std::string kernels(const Manifest& manifest) {
  Items items = mapped(manifest.kernels, [](const KernelInfo& kernel) {
    Items origins = mapped(kernel.origins, literal);
    origins.emplace_back("0");
    return record(literal(kernel.name), literal(kernel.source), array("plait_text", origins));
  });
  items.emplace_back("{0}");
  return array("plait_kernel_info", items);
}

std::string entry_of(size_t number) { return prefix_of_variant(number) + lower::kEntry; }

std::string variant(const Contents& contents, size_t number) {
  const Artifact& artifact = contents.variants[number].artifact;
  const Items offsets = mapped(artifact.weights, [&](const Weight& weight) {
    return std::to_string(contents.weight_offsets.at(weight.id.key));
  });
  return record(entry_of(number), fmt::format("binding{0}, code{0}", number),
                list("int64_t", offsets), kernels(artifact.manifest));
}

std::string tables(const std::string& name, const std::string& block) {
  return fmt::format("static _Alignas(8) const char {}[] = {};\n", name, literal(block));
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
  Items extensions;
  Items variants;
  for (const Compiled& compiled : contents.variants) {
    for (const std::string& name : compiled.artifact.processor.extensions)
      add_unique(extensions, name);
    variants.push_back(variant(contents, variants.size()));
  }
  const bool is_inside = contents.side_file.empty();
  return record("&model", texts(extensions), "interface", list("plait_variant", variants),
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
  text += tables("interface", interface_tables(contents.parameters.signature(), contents.target,
                                               contents.parameters.device(), TypeCodes::Dlpack));
  for (size_t number = 0; number < contents.variants.size(); ++number) {
    const Compiled& variant = contents.variants[number];
    text += fmt::format("void {}(plait_call* call);\n", entry_of(number));
    text += tables(fmt::format("binding{}", number), variant.binding);
    text += tables(fmt::format("code{}", number), code_tables(variant.artifact));
  }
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
  const auto& [inputs, defaults, outputs, labels] = contents.parameters.signature();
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
