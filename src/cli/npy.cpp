// A .npy file is a magic string, a version, a length, a header and then the elements. The header is
// a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "cli/npy.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>

#include "cli/text.hpp"

namespace plait::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kAlignment = 64;

bool numpy_has(DType dtype) { return dtype < DType::BF16; }

/// NumPy's kind and size: "f4". The types that it lacks are opaque bytes, as it saves ml_dtypes'.
std::string type_code(DType dtype) {
  if (!numpy_has(dtype)) return fmt::format("V{}", size_of(dtype));
  char kind = is_float(dtype) ? 'f' : is_signed(dtype) ? 'i' : is_integer(dtype) ? 'u' : 'b';
  return fmt::format("{}{}", kind, size_of(dtype));
}

struct Header {
  DType dtype = DType::F32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

class HeaderParser {
 public:
  HeaderParser(std::string_view text, DType expected) : rest_(text), header_{.dtype = expected} {}

  Header parse() {
    std::vector<std::string_view> missing = {"descr", "fortran_order", "shape"};
    sequence("{", "}", [&] {
      std::string_view key = string();
      if (std::erase(missing, key) == 0) {
        throw InputError(fmt::format("its header has an unknown or repeated key {}", quote(key)));
      }
      expect(":");
      if (key == "descr") element_type();
      if (key == "fortran_order") header_.fortran_order = boolean();
      if (key == "shape") sequence("(", ")", [&] { header_.shape.push_back(size()); });
    });
    if (!missing.empty()) throw InputError(fmt::format("its header lacks {}", quote(missing[0])));
    return header_;
  }

 private:
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void reject(std::string_view expected) const {
    throw InputError(fmt::format("expected {} in its header, found {}", expected,
                                 rest_.empty() ? "the end" : quote(rest_.substr(0, 16))));
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(quote(token));
  }

  void sequence(std::string_view open, std::string_view close, const std::function<void()>& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view string() {
    char mark = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) reject("a string");
    std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (accept("False")) return false;
    reject("True or False");
  }

  int64_t size() {
    skip_space();
    int64_t value = 0;
    auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) reject("a size");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2's long integers.
    return value;
  }

  void element_type() {
    if (accept("[")) throw InputError("it holds records; expected an array of numbers");
    std::string_view descr = string();
    header_.big_endian = descr.starts_with('>');
    std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    // Opaque bytes are taken to be of the expected type. ml_dtypes calls only f8e5m2 a float.
    if (code == type_code(header_.dtype) || (code == "f1" && header_.dtype == DType::F8E5M2))
      return;
    std::vector<std::string> known;
    for (DType dtype : all_dtypes()) {
      if (!numpy_has(dtype)) continue;
      if (type_code(dtype) == code) {
        header_.dtype = dtype;
        return;
      }
      known.emplace_back(name_of(dtype));
    }
    throw InputError(fmt::format("its elements have the NumPy type {}; expected one of {}",
                                 quote(descr), join(known)));
  }

  std::string_view rest_;
  Header header_;
};

/// Removes the first `count` bytes, and returns them.
std::string_view take(std::string_view& bytes, size_t count, std::string_view what) {
  if (bytes.size() < count) {
    throw InputError(fmt::format("it is cut short: expected {} of {}, found {}",
                                 count_text(count, "byte"), what, bytes.size()));
  }
  std::string_view first = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return first;
}

Header take_header(std::string_view& bytes, DType expected) {
  if (!bytes.starts_with(kMagic)) {
    throw InputError(bytes.starts_with("PK") ? "it is a .npz archive, which is given without NAME="
                                             : "it is not a .npy file, as numpy.save writes");
  }
  bytes.remove_prefix(kMagic.size());
  int major = static_cast<uint8_t>(take(bytes, 2, "version")[0]);
  if (major < 1 || major > 3) {
    throw InputError(fmt::format("its format has version {}; expected 1, 2 or 3", major));
  }
  std::string_view length_field = take(bytes, major == 1 ? 2 : 4, "header length");
  uint32_t length = 0;
  std::memcpy(&length, length_field.data(), length_field.size());
  return HeaderParser(take(bytes, length, "header"), expected).parse();
}

void copy_from_column_major(std::string_view elements, const Array& array) {
  const std::vector<int64_t>& shape = array.shape();
  const int64_t count = array.count();
  const int width = size_of(array.dtype());
  for (int64_t from = 0; from < count; ++from) {
    int64_t to = 0;
    int64_t rest = from;
    for (int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(array.data() + to * width, &elements[from * width], width);
  }
}

void swap_byte_order(const Array& array) {
  const int width = size_of(array.dtype());
  std::byte* end = array.data() + array.bytes();
  for (std::byte* at = array.data(); at != end; at += width) std::reverse(at, at + width);
}

std::string header_for(std::string_view code, std::span<const int64_t> shape) {
  std::string sizes;
  for (int64_t size : shape) sizes += fmt::format("{},", size);
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", code, sizes);
  const size_t unpadded = kMagic.size() + 4 + text.size() + 1;
  text += std::string((kAlignment - unpadded % kAlignment) % kAlignment, ' ') + '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(text.size()),
                                          static_cast<char>(text.size() >> 8)};
  return std::string(kMagic) + version_and_length + text;
}

}  // namespace

Array parse_npy(std::string_view bytes, DType expected) {
  Header header = take_header(bytes, expected);
  // Measured before anything is allocated, as the header may claim any shape.
  Array claimed(header.dtype, header.shape, nullptr, nullptr);
  std::string_view elements = take(bytes, claimed.bytes(), type_text(claimed));
  Array array(header.dtype, header.shape);
  if (header.fortran_order) {
    copy_from_column_major(elements, array);
  } else {
    std::memcpy(array.data(), elements.data(), elements.size());
  }
  if (header.big_endian) swap_byte_order(array);
  return array;
}

std::string npy_header(const Array& array) {
  return header_for(type_code(array.dtype()), array.shape());
}

std::string npy_text_header(const Array& text) {
  const std::span shape(text.shape());
  return header_for(fmt::format("U{}", shape.back()), shape.first(shape.size() - 1));
}

}  // namespace plait::cli
