#include "frontend/onnx/tensor_data.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "frontend/onnx/external_data.hpp"
#include "ops/operand.hpp"

namespace plait::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX stores elements little-endian");

size_t count_elements(const std::vector<int64_t>& dims) {
  if (dims.size() > ops::kMaxRank) {
    fail<UnsupportedError>("it has {} axes, and the limit is {}", dims.size(), ops::kMaxRank);
  }
  int64_t bound = 1;
  for (const int64_t size : dims) {
    if (size < 0 || size > ir::kLargestSize / bound) {
      fail<ModelError>("its shape {} has a negative size or over 2^48 elements", shape_text(dims));
    }
    bound *= std::max<int64_t>(size, 1);
  }
  return contains(dims, 0) ? 0 : bound;
}

size_t external_number(const TensorProto& tensor, std::string_view key, size_t fallback) {
  const auto entry = tensor.external.find(key);
  if (entry == tensor.external.end()) return fallback;
  const std::string_view text = entry->second;
  size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail<ModelError>("its external {} is {}, and must be a number of bytes", key, quote(text));
  }
  return number;
}

size_t stored_bytes(const TensorProto& tensor) {
  const int bits = bit_width(dtype_of(tensor.data_type));
  return (count_elements(tensor.dims) * bits + 7) / 8;
}

/// ONNX packs elements of less than a byte, the first in the lowest bits.
Array unpacked(DType dtype, const std::vector<int64_t>& dims, std::string_view packed) {
  const Array array(dtype, dims);
  const size_t width = bit_width(dtype);
  size_t bit = 0;
  for (uint8_t& element : array.elements<uint8_t>()) {
    element = (static_cast<uint8_t>(packed[bit / 8]) >> (bit % 8)) & ((1U << width) - 1);
    bit += width;
  }
  return array;
}

}  // namespace

std::optional<DType> find_dtype(int64_t data_type) {
  for (const DType dtype : all_dtypes()) {
    if (static_cast<int64_t>(dtype) == data_type) return dtype;
  }
  return std::nullopt;
}

std::string type_name(int64_t data_type) {
  if (const std::optional<DType> dtype = find_dtype(data_type)) return std::string(name_of(*dtype));
  static constexpr std::array<std::pair<int, std::string_view>, 5> kNames{{{8, "string"},
                                                                           {14, "complex64"},
                                                                           {15, "complex128"},
                                                                           {27, "float6e2m3"},
                                                                           {28, "float6e3m2"}}};
  for (const auto& [number, name] : kNames) {
    if (number == data_type) return std::string(name);
  }
  return fmt::format("number {}", data_type);
}

DType dtype_of(int64_t data_type) {
  if (const std::optional<DType> dtype = find_dtype(data_type)) return *dtype;
  if (data_type <= 0) fail<ModelError>("{} is not the number of an element type", data_type);
  fail<UnsupportedError>("the element type {} is not supported; these are: {}",
                         type_name(data_type),
                         join(all_dtypes(), ", ", [](DType dtype) { return name_of(dtype); }));
}

Extent extent_of(const TensorProto& tensor) {
  const auto location = tensor.external.find("location");
  return {location == tensor.external.end() ? "" : location->second,
          external_number(tensor, "offset", 0),
          external_number(tensor, "length", stored_bytes(tensor))};
}

Array TensorReader::read(const TensorProto& tensor) {
  if (tensor.given != nullptr) return *tensor.given;
  const DType dtype = dtype_of(tensor.data_type);
  const size_t width = size_of(dtype);
  const size_t expected = stored_bytes(tensor);
  MappedFile whole{{}, source_.owner};
  if (tensor.is_external) {
    const Array bytes = external_bytes(extent_of(tensor));
    whole = {{reinterpret_cast<const char*>(bytes.data()), bytes.bytes()}, bytes.owner()};
  } else if (tensor.runs.size() == 1 && tensor.integers.empty()) {
    whole.bytes = tensor.runs[0];
  } else {
    auto copy = std::make_shared<std::string>();
    for (const std::string_view run : tensor.runs) *copy += run;
    if (!tensor.integers.empty() && is_float(dtype) && !is_narrow(dtype)) {
      fail<ModelError>("its type is {}, but its elements are stored as integers", name_of(dtype));
    }
    for (const int64_t value : tensor.integers) {
      copy->append(reinterpret_cast<const char*>(&value), width);
    }
    whole = {*copy, copy};
  }
  if (whole.bytes.size() != expected) {
    fail<ModelError>("it has {} bytes of data, but {}{} takes {}", whole.bytes.size(),
                     name_of(dtype), shape_text(tensor.dims), expected);
  }
  if (expected == 0) return {dtype, tensor.dims};
  if (bit_width(dtype) < 8) return unpacked(dtype, tensor.dims, whole.bytes);
  return {dtype, tensor.dims, const_cast<char*>(whole.bytes.data()), whole.owner};
}

Array TensorReader::external_bytes(const Extent& extent) const {
  const auto& [location, offset, length] = extent;
  if (source_.external == nullptr) {
    fail<ModelError>("its data is in the external file {}, so the model must be loaded by its path",
                     quote(location));
  }
  const auto file = source_.external->find(std::string(location));
  if (file != source_.external->end()) {
    const auto& [fault, size, parts] = file->second;
    if (!fault.empty()) throw ModelError(fault);
    if (offset > size || length > size - offset) {
      fail<ModelError>(
          "its data is {} bytes at offset {} of {}, but that file has only {} bytes; "
          "its download may have been cut short",
          length, offset, quote(location), size);
    }
    if (length == 0) return {};
    if (const auto after = parts.upper_bound(offset); after != parts.begin()) {
      const auto& [start, part] = *std::prev(after);
      if (offset + length <= start + part.bytes()) {
        return {DType::U8,
                {static_cast<int64_t>(length)},
                part.data() + (offset - start),
                part.owner()};
      }
    }
  }
  fail<ModelError>("{} changed as it was being loaded; load it anew", quote(source_.path));
}

}  // namespace plait::onnx
