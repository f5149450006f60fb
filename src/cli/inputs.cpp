#include "cli/inputs.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "cli/npy.hpp"
#include "cli/text.hpp"

namespace plait::cli {
namespace {

constexpr int64_t kDefaultSize = 1;

void require_among(const std::vector<std::string>& names, const std::string& name,
                   std::string_view noun) {
  if (std::ranges::find(names, name) != names.end()) return;
  std::vector<std::string> quoted(names.size());
  std::ranges::transform(names, quoted.begin(), quote);
  std::string known = names.empty() ? "the model has none"
                                    : fmt::format("the model's {}s are {}", noun, join(quoted));
  throw InputError(fmt::format("there is no {} named {}; {}", noun, quote(name), known));
}

/// Throws unless each name in `dims` is a size of one of the inputs.
void check_size_names(const std::vector<TensorInfo>& inputs, const Sizes& dims) {
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) {
    for (const Dim& dim : input.shape) {
      const auto* name = std::get_if<std::string>(&dim);
      if (name != nullptr && std::ranges::find(names, *name) == names.end()) names.push_back(*name);
    }
  }
  for (const auto& [name, size] : dims) require_among(names, name, "size");
}

NamedArrays read_given(const std::vector<TensorInfo>& inputs, const Request& request) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &TensorInfo::name);
  NamedArrays arrays;
  for (const auto& [name, path] : request.input_files) {
    require_among(names, name, "input");
    try {
      arrays[name] = read_npy(path, std::ranges::find(inputs, name, &TensorInfo::name)->dtype);
    } catch (const InputError& error) {
      throw InputError(fmt::format("input {}: {}", quote(name), error.what()));
    }
  }
  return arrays;
}

/// An array of the wrong rank gives none: the program will reject it.
Sizes sizes_of_given(const std::vector<TensorInfo>& inputs, const NamedArrays& given) {
  Sizes sizes;
  for (const TensorInfo& input : inputs) {
    auto array = given.find(input.name);
    if (array == given.end() || array->second.shape().size() != input.shape.size()) continue;
    for (size_t axis = 0; axis < input.shape.size(); ++axis) {
      if (const auto* name = std::get_if<std::string>(&input.shape[axis])) {
        sizes.emplace(*name, array->second.shape()[axis]);
      }
    }
  }
  return sizes;
}

int64_t resolve(const Dim& dim, Sizes& sizes) {
  if (const auto* fixed = std::get_if<int64_t>(&dim)) return *fixed;
  const auto& name = std::get<std::string>(dim);
  auto [entry, defaulted] = sizes.emplace(name, kDefaultSize);
  if (defaulted) note(fmt::format("using {}={}; set it with --dim", name_text(name), kDefaultSize));
  return entry->second;
}

/// The bits of each value that a float of one or two bytes can have.
std::map<double, uint16_t> codes_of(DType dtype) {
  std::map<double, uint16_t> codes;
  for (int next = 0; next < 1 << (8 * size_of(dtype)); ++next) {
    auto code = static_cast<uint16_t>(next);
    const double value = Array(dtype, {}, &code, nullptr).real_at(0);
    if (!std::isnan(value)) codes.emplace(value, code);
  }
  return codes;
}

/// Floats are uniform from -1 to 1. Integers are 0 or 1, so that they are valid as ids and as
/// masks.
Array random_array(DType dtype, std::vector<int64_t> shape, uint32_t seed) {
  Array array(dtype, std::move(shape));
  // The standard fixes this generator's numbers, but not those of its distributions.
  std::mt19937 bits(seed);
  auto uniform = [&] { return static_cast<float>(bits() >> 8) * 0x1p-23f - 1; };
  if (dtype == DType::F32) {
    std::ranges::generate(array.elements<float>(), uniform);
  } else if (dtype == DType::F64) {
    std::ranges::generate(array.elements<double>(), uniform);
  } else if (is_float(dtype)) {
    const std::map<double, uint16_t> codes = codes_of(dtype);
    for (size_t offset = 0; offset < array.bytes(); offset += size_of(dtype)) {
      std::memcpy(array.data() + offset, &codes.lower_bound(uniform())->second, size_of(dtype));
    }
  } else {
    std::span<uint8_t> bytes = array.elements<uint8_t>();
    for (size_t lowest = 0; lowest < bytes.size(); lowest += size_of(dtype)) {
      bytes[lowest] = bits() & 1;
    }
  }
  return array;
}

}  // namespace

Options pinned_options(const Model& model, const Request& request) {
  if (!request.dims.empty()) check_size_names(inputs_of(model), request.dims);
  Options options = request.options;
  options.dims = request.dims;
  return options;
}

NamedArrays gather_inputs(const std::vector<TensorInfo>& inputs, const Request& request) {
  check_size_names(inputs, request.dims);
  NamedArrays arrays = read_given(inputs, request);
  Sizes sizes = sizes_of_given(inputs, arrays);
  for (const auto& [name, wanted] : request.dims) {
    if (int64_t size = sizes.emplace(name, wanted).first->second; size != wanted) {
      note(fmt::format("using {}={} as a given input has it, not {}", name_text(name), size,
                       wanted));
    }
  }
  for (size_t position = 0; position < inputs.size(); ++position) {
    const TensorInfo& input = inputs[position];
    if (arrays.contains(input.name)) continue;
    std::vector<int64_t> shape;
    shape.reserve(input.shape.size());
    for (const Dim& dim : input.shape) shape.push_back(resolve(dim, sizes));
    const Array& array = arrays[input.name] = random_array(input.dtype, std::move(shape), position);
    note(fmt::format("using seeded random values for input {}: {}", name_text(input.name),
                     type_text(array)));
  }
  return arrays;
}

}  // namespace plait::cli
