#include "cli/text.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace plait::cli {
namespace {

constexpr int64_t kValuesShown = 8;

std::string element_text(const Array& array, int64_t position) {
  if (is_float(array.dtype())) return fmt::format("{:.6g}", array.real_at(position));
  int64_t value = array.integer_at(position);
  if (array.dtype() == DType::Bool) return value != 0 ? "true" : "false";
  return is_signed(array.dtype()) ? std::to_string(value)
                                  : std::to_string(static_cast<uint64_t>(value));
}

}  // namespace

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

std::string name_text(std::string_view name) {
  std::string quoted = quote(name);
  bool plain = !name.empty() && quoted.find_first_of(" \\") == std::string::npos;
  return plain ? std::string(name) : quoted;
}

std::string join(const std::vector<std::string>& items) {
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string count_text(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string type_text(const Array& array) {
  return fmt::format("{}[{}]", name_of(array.dtype()), fmt::join(array.shape(), ", "));
}

std::string values_text(const Array& array) {
  std::string text;
  for (int64_t i = 0; i < std::min(array.count(), kValuesShown); ++i) {
    text += (i == 0 ? "" : " ") + element_text(array, i);
  }
  return array.count() > kValuesShown ? text + " ..." : text;
}

std::string seconds_text(double seconds) {
  // From 999.5 up, three digits would be printed with an exponent.
  if (seconds < 999.5e-6) return fmt::format("{:.3g} us", seconds * 1e6);
  if (seconds < 999.5e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.2f} s", seconds);
}

void print_table(const Table& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) line += fmt::format("{:{}}", row[i], widths[i] + 2);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void note(std::string_view message) { fmt::print(stderr, "plait: {}\n", message); }

}  // namespace plait::cli
