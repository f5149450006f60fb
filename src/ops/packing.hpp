// Codes that share bytes.
#pragma once

#include <string_view>

#include "ops/operand.hpp"

namespace plait::ops {

/// Each `group` of codes below `radix` makes one number, with the first code as its lowest digit.
/// Along an axis these numbers follow each other bit by bit, lowest bit first.
struct Packing {
  int64_t radix = 2;
  int64_t group = 1;

  static Packing of_bits(int64_t bits);
};

/// From u8 codes to words, which are u8 or u32.
Tensor pack(Tensor codes, int64_t axis, Packing packing, DType word);
/// The inverse, for an axis of `count` codes.
Tensor unpack(Tensor words, int64_t axis, Packing packing, Expr count);

/// The f32 values in a vector of bytes, whose blocks have a GGUF format such as "gguf:q4_0".
Tensor decode_gguf(Tensor bytes, std::string_view format, const Shape& shape);

}  // namespace plait::ops
