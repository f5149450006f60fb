#include "base/support.hpp"

#include <fmt/format.h>

namespace plait {

std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

std::string shape_text(const std::vector<int64_t>& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

}  // namespace plait
