// Numbers stored as small codes: a code stands for `(code - zero point) * scale`.
//
// Scales and zero points broadcast to the codes, and an undefined zero point is 0. A product of
// integer codes is summed exactly, in i32, and is scaled only afterwards.
#pragma once

#include "ops/ops.hpp"

namespace plait::ops {

struct Quantized {
  Tensor codes;
  Tensor scale;  ///< Left undefined by those who want only the sums of a product.
  Tensor zero_point;
};

/// The values that a result is rounded to.
struct Grid {
  DType dtype = DType::U8;
  Tensor scale;
  Tensor zero_point;
  bool saturate = true;  ///< Otherwise float codes overflow as a cast does. Integers never do.
};

/// In f32.
Tensor dequantize(const Quantized& x);
/// Divides in the type `precision`. Halves go to even before the zero point is added.
Tensor quantize(Tensor x, const Grid& grid, DType precision = DType::F32);
Tensor requantize(const Quantized& x, const Grid& grid);
/// To u8, on the finest grid that spans 0 and all the elements.
Quantized quantize_to_range(Tensor x);

/// `x`, an operand of a product. A target that gains by it may quantize this to 8 bits and back, in
/// blocks along the last axis.
Tensor may_quantize(Tensor x, int64_t block);

/// The operands' scales must broadcast to the product.
Quantized matmul(const Quantized& a, const Quantized& b);
/// Padding stands for 0. The scale and the zero point of `x` are scalars.
Quantized conv(const Quantized& x, const Quantized& weights, const Window& window, int64_t groups);

// Shaping a scale or a zero point to broadcast to `x`. One that is undefined stays so.

/// From one element.
Tensor per_tensor(Tensor parameter);
/// From one element, or a vector as long as the axis.
Tensor per_slice(Tensor parameter, Tensor x, int64_t axis);
/// From the shape of `x`, but with one element for each block along the axis.
Tensor per_block(Tensor parameter, Tensor x, int64_t axis, int64_t block);
/// For the operands of a product: as per_slice, or with a vector for each matrix of a batch.
Tensor per_row(Tensor parameter, Tensor x);
Tensor per_column(Tensor parameter, Tensor x);

}  // namespace plait::ops
