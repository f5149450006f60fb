#include "driver/program/tables.hpp"

#include <fmt/format.h>

#include <cstring>
#include <set>
#include <unordered_map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/store/digest.hpp"
#include "plait/interop.hpp"
#include "plait/plait.h"

namespace plait::driver {
namespace {

using runtime::Binding;
using runtime::Code;
using runtime::Interface;
using runtime::Rows;
using runtime::Text;
using Form = Value::Form;
using Place = Binding::Place;
using Term = Binding::Term;

static_assert(int(Form::Tensor) == PLAIT_TENSOR && int(Form::Sequence) == PLAIT_SEQUENCE &&
              int(Form::Absent) == PLAIT_ABSENT);

template <class Root>
class TableWriter {
 public:
  template <class Row>
  Rows<Row> rows(const std::vector<Row>& all) {
    static_assert(std::has_unique_object_representations_v<Row>, "padding would be stored");
    block_.resize(round_up(std::ssize(block_), alignof(Row)));
    return {add({reinterpret_cast<const char*>(all.data()), all.size() * sizeof(Row)}),
            static_cast<int32_t>(all.size())};
  }

  Text text(std::string_view text) {
    const int32_t offset = add(text);
    block_ += '\0';
    return {offset, static_cast<int32_t>(text.size())};
  }

  std::string finish(const Root& root) {
    std::memcpy(block_.data(), &root, sizeof(root));
    return std::move(block_);
  }

 private:
  int32_t add(std::string_view bytes) {
    if (block_.size() + bytes.size() >= INT32_MAX)
      fail<UnsupportedError>("the program's tables would take over 2 GiB");
    block_ += bytes;
    return static_cast<int32_t>(block_.size() - bytes.size());
  }

  std::string block_ = std::string(sizeof(Root), '\0');
};

/// "[0, 2]", or the start of a long list.
std::string elements_text(const Array& array) {
  constexpr int64_t kMostShown = 8;
  std::vector<std::string> shown;
  for (int64_t n = 0; n < std::min(array.count(), kMostShown); ++n) {
    shown.push_back(is_float(array.dtype()) ? fmt::to_string(array.real_at(n))
                                            : fmt::to_string(array.integer_at(n)));
  }
  return fmt::format("[{}{}]", fmt::join(shown, ", "), array.count() > kMostShown ? ", ..." : "");
}

/// What a graph assumes of a call.
class Terms {
 public:
  Terms(TableWriter<Binding>& writer, const std::vector<TensorInfo>& parameters)
      : writer_(writer), parameters_(parameters) {}

  void add_form(int parameter, Form form, const std::vector<size_t>& ranks) {
    const std::string is = form == Form::Absent   ? "is left out"
                           : form == Form::Tensor ? "is given"
                                                  : fmt::format("has the length {}", ranks.size());
    add({.kind = Term::Kind::Form, .place = {parameter}, .form = int(form), .number = ssize(ranks)},
        input(parameter) + " " + is);
    for (Place place{parameter}; place.element < ssize(ranks); ++place.element) {
      const auto rank = static_cast<int64_t>(ranks[place.element]);
      add({.kind = Term::Kind::Rank, .place = place, .number = rank},
          fmt::format("{} has the rank {}", tensor(place), rank));
    }
  }

  void add_sizes(Place place, const ir::Shape& shape) {
    for (const ir::Expr size : shape) {
      if (size.is_literal()) {
        add_size(place, size.bits());
      } else if (const auto [first, is_new] = first_places_.emplace(size, place); !is_new) {
        add({.kind = Term::Kind::Equal, .place = place, .other = first->second},
            fmt::format("{} equals {}", axis(place), axis(first->second)));
      }
      ++place.axis;
    }
  }

  void add_elements(int parameter, const Array& array) {
    Place place{parameter};
    for (; place.axis < ssize(array.shape()); ++place.axis)
      add_size(place, array.shape()[place.axis]);
    add({.kind = Term::Kind::Elements, .place = place, .bytes = writer_.text(bytes_of(array))},
        fmt::format("{} is {}", tensor(place), elements_text(array)));
  }

  Rows<Term> rows() const { return writer_.rows(terms_); }

 private:
  std::string input(int parameter) const { return "input " + quote(parameters_[parameter].name); }
  std::string tensor(Place place) const {
    if (!parameters_[place.parameter].is_sequence) return input(place.parameter);
    return fmt::format("element {} of {}", place.element, input(place.parameter));
  }
  std::string axis(Place place) const {
    return fmt::format("axis {} of {}", place.axis, tensor(place));
  }

  void add(Term term, const std::string& text) {
    term.text = writer_.text(text);
    terms_.push_back(term);
  }

  void add_size(Place place, int64_t size) {
    add({.kind = Term::Kind::Size, .place = place, .number = size},
        fmt::format("{} has the size {}", axis(place), size));
  }

  TableWriter<Binding>& writer_;
  const std::vector<TensorInfo>& parameters_;
  std::unordered_map<ir::Expr, Place> first_places_;
  std::vector<Term> terms_;
};

Rows<Term> terms_of(TableWriter<Binding>& writer, const frontend::Imported& imported,
                    const Parameters& parameters, const std::vector<Place>& sources,
                    const Call* call) {
  const std::vector<ir::Tensor>& inputs = imported.graph.inputs;
  Terms terms(writer, parameters.all());
  if (call != nullptr) {
    // The graph has no input for a value that it assumes, or for a sequence that is empty.
    for (int n = 0; n < ssize(*call); ++n) {
      terms.add_form(n, (*call)[n].form, mapped((*call)[n].arrays, [](const Array& array) {
                       return array.shape().size();
                     }));
    }
  } else {
    std::vector<std::vector<size_t>> ranks(parameters.all().size());
    for (size_t n = 0; n < inputs.size(); ++n) {
      if (sources[n].parameter >= 0) ranks[sources[n].parameter] = {inputs[n].shape().size()};
    }
    for (int n = 0; n < ssize(ranks); ++n)
      terms.add_form(n, ranks[n].empty() ? Form::Absent : Form::Tensor, ranks[n]);
  }
  for (size_t n = 0; n < inputs.size(); ++n) {
    if (sources[n].parameter >= 0) terms.add_sizes(sources[n], inputs[n].shape());
  }
  for (const auto& [name, array] : imported.assumed_values)
    terms.add_elements(parameters.position_of(name), array);
  return terms.rows();
}

std::string with_results(TableWriter<Binding>& writer, Binding binding,
                         const std::vector<frontend::Imported::Output>& outputs) {
  std::vector<Binding::Result> results;
  std::vector<int32_t> result_of;
  for (const frontend::Imported::Output& output : outputs) {
    const auto first = static_cast<int32_t>(result_of.size());
    result_of.resize(first + output.tensors, static_cast<int32_t>(results.size()));
    results.push_back({int(output.form), first, output.tensors, output.is_packed});
  }
  binding.results = writer.rows(results);
  binding.result_of = writer.rows(result_of);
  return writer.finish(binding);
}

std::vector<Code::Size> sizes_of(TableWriter<Code>& writer, const std::vector<TensorInfo>& inputs) {
  std::vector<Code::Size> sizes;
  std::set<std::string> seen;
  for (int input = 0; input < ssize(inputs); ++input) {
    for (int axis = 0; axis < ssize(inputs[input].shape); ++axis) {
      const auto* name = std::get_if<std::string>(&inputs[input].shape[axis]);
      if (name != nullptr && seen.insert(*name).second)
        sizes.push_back({writer.text(quote(*name)), input, axis});
    }
  }
  return sizes;
}

void add_gpu_kernels(TableWriter<Code>& writer, const DeviceKernels& device, Code& code) {
  code.prelude = writer.text(device.sources.prelude);
  code.gpu_kernels =
      writer.rows(mapped(device.sources.kernels, [&](const codegen::KernelSource& kernel) {
        return Code::GpuKernel{kernel, writer.text(kernel.name), writer.text(kernel.text)};
      }));
  code.options = writer.rows(
      mapped(device.options, [&](const std::string& option) { return writer.text(option); }));
  code.source_of_launch = writer.rows(device.source_of_launch);
  code.is_apart = device.is_apart;
  code.binaries = writer.rows(mapped(device.binaries, [&](const DeviceKernels::Binary& binary) {
    return Code::GpuBinary{binary.first, binary.count, writer.text(binary.bytes)};
  }));
  code.built_for = writer.text(device.built_for);
}

}  // namespace

int code_of(DType dtype, TypeCodes codes) {
  return codes == TypeCodes::Onnx ? static_cast<int>(dtype)
                                  : dlpack_code(dtype).value_or(PLAIT_UINT);
}

int device_type_of(Location location) {
  using Kind = Location::Kind;
  return location.kind == Kind::Cuda  ? PLAIT_CUDA
         : location.kind == Kind::Hip ? PLAIT_HIP
                                      : PLAIT_CPU;
}

std::string interface_tables(const frontend::Signature& signature, const std::string& target,
                             Location device, TypeCodes codes) {
  TableWriter<Interface> writer;
  std::vector<Interface::Type> types;
  for (const DType dtype : all_dtypes()) {
    const auto number = static_cast<size_t>(dtype);
    types.resize(std::max(types.size(), number + 1));
    types[number] = {writer.text(name_of(dtype)), code_of(dtype, codes), 8 * size_of(dtype)};
  }
  std::vector<Interface::Input> inputs;
  const auto add_input = [&](const TensorInfo& info, bool may_be_absent) {
    const auto shape = mapped(info.shape, [](const Dim& dim) {
      return std::holds_alternative<int64_t>(dim) ? std::get<int64_t>(dim) : -1;
    });
    inputs.push_back({writer.text(quote(info.name)), writer.text(type_text(info)), int(info.dtype),
                      writer.rows(shape), info.has_shape, info.is_sequence, may_be_absent});
  };
  for (const TensorInfo& info : signature.inputs) add_input(info, info.is_optional);
  for (const TensorInfo& info : signature.defaults) add_input(info, true);
  const auto outputs = mapped(signature.outputs, [&](const TensorInfo& info) {
    return Interface::Output{writer.text(quote(info.name)), int(info.dtype)};
  });
  return writer.finish({.types = writer.rows(types),
                        .inputs = writer.rows(inputs),
                        .input_names = writer.text(names_text("inputs", signature.inputs)),
                        .outputs = writer.rows(outputs),
                        .target = writer.text(target),
                        .device_type = device_type_of(device),
                        .device_id = device.device});
}

std::string binding_tables(const frontend::Imported& imported, const Parameters& parameters,
                           const Call* call) {
  TableWriter<Binding> writer;
  const auto sources = mapped(imported.inputs, [&](const frontend::Imported::Input& input) {
    return input.name.empty() ? Place() : Place{parameters.position_of(input.name), input.element};
  });
  return with_results(writer,
                      {.terms = terms_of(writer, imported, parameters, sources, call),
                       .sources = writer.rows(sources),
                       .guards = writer.rows(imported.guards)},
                      imported.outputs);
}

std::string binding_tables(const Manifest& manifest) {
  TableWriter<Binding> writer;
  std::vector<Place> sources(manifest.inputs.size());
  for (int n = 0; n < ssize(sources); ++n) sources[n].parameter = n;
  return with_results(writer, {.sources = writer.rows(sources)},
                      std::vector<frontend::Imported::Output>(manifest.outputs.size()));
}

std::string code_tables(const Artifact& artifact) {
  const Manifest& manifest = artifact.manifest;
  TableWriter<Code> writer;
  std::vector<Code::Input> inputs;
  for (const TensorInfo& info : manifest.inputs)
    inputs.push_back({int(info.dtype), manifest.overlaps.last_reads[inputs.size()]});
  std::vector<Code::Output> outputs;
  for (const TensorInfo& info : manifest.outputs) {
    const auto& [first_write, takes_over, base] = manifest.overlaps.outputs[outputs.size()];
    outputs.push_back({int(info.dtype), first_write, writer.rows(takes_over)});
  }
  Code code{.inputs = writer.rows(inputs),
            .outputs = writer.rows(outputs),
            .weights = writer.rows(mapped(artifact.weights, std::mem_fn(&Weight::id))),
            .checks = writer.rows(mapped(manifest.checks,
                                         [&](const CheckInfo& check) {
                                           return Code::Check{writer.text(check.message),
                                                              check.is_about_sizes};
                                         })),
            .sizes = writer.rows(sizes_of(writer, manifest.inputs)),
            .kernels = static_cast<int32_t>(manifest.kernels.size()),
            .kernel_of_launch = writer.rows(manifest.kernel_of_launch)};
  if (artifact.device) add_gpu_kernels(writer, *artifact.device, code);
  return writer.finish(code);
}

}  // namespace plait::driver
