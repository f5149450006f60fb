// The definitions that kernels need, found by reading their text.
#pragma once

#include <set>
#include <string>
#include <string_view>

#include "codegen/c_family/dialect.hpp"

namespace plait::codegen::c_family {

class Prelude {
 public:
  explicit Prelude(const Dialect& dialect) : dialect_(dialect) {}

  /// Adds what the dialect defines of the identifiers in `code`, each after those that it mentions.
  void provide_for(std::string_view code);
  std::string text() const;

 private:
  void define(const std::string& identifier);

  const Dialect& dialect_;
  std::set<std::string> seen_;
  /// Types and directives, which come first.
  std::string declarations_;
  std::string functions_;
};

}  // namespace plait::codegen::c_family
