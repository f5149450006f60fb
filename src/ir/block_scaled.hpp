// Block-scaled integer products, as packing lays them out.
//
// The sum has three axes: runs of up to 32 terms, the words of a run, and the codes of a word. Each
// run is summed exactly in i32, and then scaled twice into an f32 sum.
//
//   a        [run, rows..., term]                  in the instruction's type, about its middle
//   a_scale  [run, rows...]
//   b        [panel, run, word, column]            unsigned codes of 4 or 8 bits, in a u32
//   scales   [panel, run / runs in a block, column]    and likewise zero points in u8, if any
#pragma once

#include "ir/contraction.hpp"

namespace plait::ir::block_scaled {

inline constexpr int kLongestRun = 32;

/// What is added to the codes of `a`, for an instruction that takes them in that type.
inline int offset_in(DType type) { return is_signed(type) ? 0 : 128; }

/// Which field of a word holds that code. One shift and one mask then give the terms of a step.
inline Expr field_for(Expr code, int codes_in_word, int terms_in_step) {
  return code % terms_in_step * (codes_in_word / terms_in_step) + code / terms_in_step;
}

/// A term's two factors, given the reads of their parts.
Expr row_factor(Expr code, Expr scale);
Expr column_factor(Expr word, Expr code_axis, const Exprs& scale_and_zero, const Packing& packing);

}  // namespace plait::ir::block_scaled
