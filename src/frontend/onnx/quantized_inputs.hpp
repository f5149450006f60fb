// Reading a quantized tensor, or the grid of a quantized result, from several inputs of a node.
#pragma once

#include <optional>

#include "frontend/onnx/operators.hpp"
#include "ops/quantize.hpp"

namespace plait::onnx {

/// The positions of a quantized tensor's parts. The node may leave out the zero point.
struct QuantizedPositions {
  size_t codes;
  std::optional<size_t> scale;
  size_t zero_point;
};
/// Shapes a scale or a zero point for the codes: ops::per_row and its kin.
using Spread = std::function<Tensor(Tensor parameter, Tensor codes)>;

/// The codes have 8 bits. Without `spread`, there is one scale and one zero point.
ops::Quantized quantized_input(Node& node, QuantizedPositions at, const Spread& spread = {});
/// One scale, and after it one zero point, which has the result's type. Without that, `fallback`.
ops::Grid result_grid(Node& node, size_t scale, std::optional<DType> fallback = {});
/// Adds integers that broadcast to the sums of a product.
void add_bias(ops::Quantized& product, Tensor bias);

/// QuantizeLinear and DequantizeLinear, which two domains have.
Results quantize_linear(Node& node);
Results dequantize_linear(Node& node);

}  // namespace plait::onnx
