#include "ir/real_text.hpp"

#include <fmt/format.h>

#include <charconv>

namespace plait::ir {

std::string real_text(Expr literal) {
  std::string text = fmt::format("{}", literal.real());
  if (literal.dtype() != DType::F64) {
    // Once in a great while, the f64 nearest to the shortest text rounds to another f32.
    const std::string shortest = fmt::format("{}", static_cast<float>(literal.real()));
    double reread = 0;
    std::from_chars(shortest.data(), shortest.data() + shortest.size(), reread);
    if (static_cast<float>(reread) == literal.real()) text = shortest;
  }
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

}  // namespace plait::ir
