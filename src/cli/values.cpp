#include "cli/values.hpp"

#include "cli/text.hpp"

namespace plait::cli {

std::string element_name(const std::string& sequence, size_t position) {
  return fmt::format("{}[{}]", sequence, position);
}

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

}  // namespace plait::cli
