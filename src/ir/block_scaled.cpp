#include "ir/block_scaled.hpp"

#include "base/narrow.hpp"

namespace plait::ir::block_scaled {

Expr row_factor(Expr code, Expr scale) {
  return cast(DType::F32, cast(DType::I32, code) - offset_in(code.dtype())) * scale;
}

Expr column_factor(Expr word, Expr code_axis, const Exprs& scale_and_zero, const Packing& packing) {
  const int bits = bit_width(packing.field);
  const Expr field = field_for(code_axis, bit_width(word.dtype()) / bits, packing.group);
  const Expr zero = scale_and_zero.size() > 1 ? cast(DType::I32, scale_and_zero[1])
                                              : literal(DType::I32, packing.zero_point);
  return cast(DType::F32, field_of(word, field, bits, /*is_signed=*/false) - zero) *
         cast(DType::F32, scale_and_zero[0]);
}

}  // namespace plait::ir::block_scaled
