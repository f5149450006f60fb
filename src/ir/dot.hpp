// What a CPU kernel can call.
#pragma once

#include <string_view>

#include "ir/expr.hpp"

namespace plait::ir {

inline constexpr std::string_view kAddDots = "add_dots";

/// `sums[i] + x[0] * y[n * i] + ... + x[n - 1] * y[n * i + n - 1]` in each i32 lane, wrapping. The
/// `n` lanes of `x` fill 32 bits, and `y` has signed elements of the same width.
inline Expr add_dots(Expr sums, Expr x, Expr y) {
  return call(*sums.context(), sums.type(), std::string(kAddDots), {sums, x, y});
}

}  // namespace plait::ir
