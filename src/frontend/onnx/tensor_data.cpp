#include "frontend/onnx/tensor_data.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "base/error.hpp"
#include "base/mishap.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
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

bool stays_in_folder(std::string_view location) {
  return !location.empty() && location[0] != '/' && location.find('\0') == std::string::npos &&
         fmt::format("/{}/", location).find("/../") == std::string::npos;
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

DType dtype_of(int64_t data_type) {
  for (const DType dtype : all_dtypes()) {
    if (static_cast<int64_t>(dtype) == data_type) return dtype;
  }
  static constexpr std::array<std::pair<int, std::string_view>, 5> kNames{{{8, "string"},
                                                                           {14, "complex64"},
                                                                           {15, "complex128"},
                                                                           {27, "float6e2m3"},
                                                                           {28, "float6e3m2"}}};
  if (data_type <= 0) fail<ModelError>("{} is not the number of an element type", data_type);
  std::string name = fmt::format("number {}", data_type);
  for (const auto& [number, known] : kNames) {
    if (number == data_type) name = known;
  }
  fail<UnsupportedError>("the element type {} is not supported; these are: {}", name,
                         join(all_dtypes(), ", ", [](DType dtype) { return name_of(dtype); }));
}

Array TensorReader::read(const TensorProto& tensor) {
  const DType dtype = dtype_of(tensor.data_type);
  const size_t width = size_of(dtype);
  const size_t expected = (count_elements(tensor.dims) * bit_width(dtype) + 7) / 8;
  MappedFile whole{{}, source_.owner};
  if (tensor.is_external) {
    whole = external_bytes(tensor, expected);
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

MappedFile TensorReader::external_bytes(const TensorProto& tensor, size_t expected) {
  const auto entry = tensor.external.find("location");
  const std::string_view location = entry == tensor.external.end() ? "" : entry->second;
  const MappedFile& file = open(location);
  const size_t offset = external_number(tensor, "offset", 0);
  const size_t length = external_number(tensor, "length", expected);
  if (offset > file.bytes.size() || length > file.bytes.size() - offset) {
    fail<ModelError>(
        "its data is {} bytes at offset {} of {}, but that file has only {} bytes; "
        "its download may have been cut short",
        length, offset, quote(location), file.bytes.size());
  }
  return {file.bytes.substr(offset, length), file.owner};
}

const MappedFile& TensorReader::open(std::string_view location) {
  if (const auto found = files_.find(location); found != files_.end()) return found->second;
  if (!stays_in_folder(location)) {
    fail<ModelError>("its external location is {}, and must be a relative path without \"..\"",
                     quote(location));
  }
  if (source_.path.empty()) {
    fail<ModelError>("its data is in the external file {}, so the model must be loaded by its path",
                     quote(location));
  }
  // The model's path is not resolved: in a Hugging Face cache, it and its data are links that lie
  // side by side, to blobs with other names.
  const std::string folder = source_.path.substr(0, source_.path.rfind('/') + 1);
  MappedFile file;
  try {
    file = map_file(folder + std::string(location));
  } catch (const ModelError& error) {
    fail<ModelError>("{}; the model keeps its weights in that file, which must stay beside it",
                     error.what());
  }
  if (const std::string_view mishap = failed_download_in(file.bytes); !mishap.empty())
    fail<ModelError>("its data should be in {}, but {}", quote(location), mishap);
  return files_[location] = std::move(file);
}

}  // namespace plait::onnx
