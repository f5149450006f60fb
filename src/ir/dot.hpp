// What a CPU kernel can call.
#pragma once

#include <string_view>

#include "ir/expr.hpp"

namespace plait::ir {

inline constexpr std::string_view kAddDots = "add_dots";
inline constexpr std::string_view kAddProduct = "add_product";

/// `sums[i] + x[0] * y[n * i] + ... + x[n - 1] * y[n * i + n - 1]` in each lane. The `n` lanes of
/// `x` fill 32 bits, and `y` has signed elements of the same width. Sums of integers are i32, and
/// wrap. Those of bf16 are f32, and may take denormals as 0. Bytes may also be summed in i16, where
/// two lanes take half of the terms each, and must not overflow.
inline Expr add_dots(Expr sums, Expr x, Expr y) {
  return call(*sums.context(), sums.type(), std::string(kAddDots), {sums, x, y});
}

/// `fma(x, y, sums)`, for a tile with no register to spare: it stays in its place among such calls,
/// and in the register of `sums`.
inline Expr add_product(Expr sums, Expr x, Expr y) {
  return call(*sums.context(), sums.type(), std::string(kAddProduct), {sums, x, y});
}

}  // namespace plait::ir
