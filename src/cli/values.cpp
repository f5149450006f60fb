#include "cli/values.hpp"

#include "cli/inputs.hpp"
#include "cli/text.hpp"

namespace plait::cli {
namespace {

std::string element_name(const std::string& sequence, size_t position) {
  return fmt::format("{}[{}]", sequence, position);
}

}  // namespace

std::vector<std::pair<std::string, Array>> parts_of(const std::string& name, const Value& value) {
  std::vector<std::pair<std::string, Array>> parts;
  parts.reserve(value.arrays.size());
  for (const Array& array : value.arrays) {
    const bool is_element = value.form == Value::Form::Sequence;
    parts.emplace_back(is_element ? element_name(name, parts.size()) : name, array);
  }
  return parts;
}

NamedArrays flattened(const NamedValues& values) {
  NamedArrays arrays;
  for (const auto& [name, value] : values) {
    for (const auto& [label, array] : parts_of(name, value)) {
      if (!arrays.emplace(label, array).second)
        throw Error(quote(label) + " names both a tensor and an element of a sequence");
    }
  }
  return arrays;
}

NamedValues gather_values(const Model& model, const Request& request) {
  return gather_values(inputs_of(model), defaults_of(model), request);
}

NamedValues gather_values(std::vector<TensorInfo> inputs, const std::vector<TensorInfo>& defaults,
                          const Request& request) {
  const auto is_given = [&](const std::string& name) { return request.input_files.contains(name); };
  for (const TensorInfo& input : defaults) {
    if (is_given(input.name)) inputs.push_back(input);
  }

  NamedValues values;
  std::vector<TensorInfo> tensors;
  std::vector<std::string> owners;  // The input that each of those belongs to.
  for (const TensorInfo& input : inputs) {
    const std::string first = input.is_sequence ? element_name(input.name, 0) : input.name;
    if (input.is_optional && !is_given(first)) {
      note("leaving out the optional input " + name_text(input.name));
      continue;
    }
    if (!input.has_shape && !is_given(first)) {
      throw InputError(
          fmt::format("input {} declares no shape, so give it with --input {}=FILE.npy",
                      quote(input.name), name_text(first)));
    }
    values[input.name].form = input.is_sequence ? Value::Form::Sequence : Value::Form::Tensor;
    TensorInfo tensor{first, input.dtype, input.shape};
    for (size_t count = 1;; ++count) {
      tensors.push_back(tensor);
      owners.push_back(input.name);
      tensor.name = element_name(input.name, count);
      if (!input.is_sequence || !is_given(tensor.name)) break;
    }
  }

  const NamedArrays arrays = gather_inputs(tensors, request);
  for (size_t n = 0; n < tensors.size(); ++n)
    values[owners[n]].arrays.push_back(arrays.at(tensors[n].name));
  return values;
}

}  // namespace plait::cli
