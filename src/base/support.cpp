#include "base/support.hpp"

#include <fmt/format.h>

namespace plait {

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

std::string braced(std::string_view lines) {
  std::string text = "{\n";
  for (char c : lines) {
    if (text.back() == '\n') text += "  ";
    text += c;
  }
  return text + "}\n";
}

std::string shape_text(const std::vector<int64_t>& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace plait
