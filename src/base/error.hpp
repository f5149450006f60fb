// Throwing errors with formatted messages.
#pragma once

#include <fmt/core.h>

#include <utility>

#include "plait/error.hpp"

namespace plait {

template <class E, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw E(fmt::format(format, std::forward<Args>(args)...));
}

/// States an invariant of the compiler. Nothing that a user does should break one.
template <class... Args>
void ensure(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (condition) return;
  throw InternalError("internal error: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace plait
