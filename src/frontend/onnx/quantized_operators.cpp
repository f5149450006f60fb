// Quantizing and dequantizing, products of quantized tensors, and packed codes.
#include "base/error.hpp"
#include "base/narrow.hpp"
#include "frontend/onnx/quantized_inputs.hpp"
#include "frontend/onnx/window_attributes.hpp"
#include "ops/packing.hpp"

namespace plait::onnx {
namespace {

using ops::Quantized;

void require_byte_codes(Tensor x, size_t position) {
  if (bit_width(x.dtype()) == 8 && x.dtype() != DType::Bool) return;
  fail<ModelError>("input {} must hold 8-bit codes, but is {}", position, ops::describe(x));
}

Tensor zero_point_of(Node& node, size_t position, Tensor codes) {
  const Tensor zero_point = node.optional_input(position);
  if (zero_point.defined() && zero_point.dtype() != codes.dtype()) {
    fail<ModelError>("the zero point {} must have the element type of its codes, {}",
                     ops::describe(zero_point), ops::describe(codes));
  }
  return zero_point;
}

/// The type that an attribute names; 0 names none.
DType type_attribute(Node& node, std::string_view name, DType fallback) {
  const int64_t number = node.integer(name, 0);
  return number == 0 ? fallback : dtype_of(number);
}

DType float_attribute(Node& node, std::string_view name, DType fallback) {
  const DType dtype = type_attribute(node, name, fallback);
  if (is_float(dtype) && size_of(dtype) > 1) return dtype;
  fail<ModelError>("`{}` must be a float of 16 bits or more, but is {}", name, name_of(dtype));
}

/// The type to compute in, unless an attribute names one.
DType precision_of(Tensor scale) {
  if (is_integer(scale.dtype())) return DType::F64;
  return size_of(scale.dtype()) == 1 ? DType::F32 : scale.dtype();
}

Tensor spread_by_attributes(Node& node, Tensor parameter, Tensor x) {
  const int64_t axis = node.integer("axis", 1);
  const int64_t block = node.integer("block_size", 0);
  if (block == 0 || node.input(1).rank() == 0) return ops::per_slice(parameter, x, axis);
  return ops::per_block(parameter, x, axis, block);
}

Results dynamic_quantize_linear(Node& node) {
  const Quantized y = ops::quantize_to_range(node.input(0));
  return Tensors{y.codes, y.scale, y.zero_point};
}

Quantized matrix_product(Node& node, QuantizedPositions left, QuantizedPositions right) {
  const Quantized a = quantized_input(node, left, ops::per_row);
  return ops::matmul(a, quantized_input(node, right, ops::per_column));
}

Results matmul_integer(Node& node) {
  for (const size_t position : {0, 1}) node.input(position, Elements::Integer);
  return matrix_product(node, {0, {}, 2}, {1, {}, 3}).codes;
}

Results qlinear_matmul(Node& node) {
  const Quantized product = matrix_product(node, {0, 1, 2}, {3, 4, 5});
  return ops::requantize(product, result_grid(node, 6));
}

Quantized convolution(Node& node, QuantizedPositions image, QuantizedPositions filters) {
  for (const size_t position : {image.codes, filters.codes}) {
    node.input(position, Elements::Integer);
  }
  const Quantized x = quantized_input(node, image);
  const Quantized weights = quantized_input(
      node, filters, [](Tensor parameter, Tensor w) { return ops::per_slice(parameter, w, 0); });
  const ops::Window window = conv_window(node, weights.codes);
  return ops::conv(x, weights, window, node.integer("group", 1));
}

Results conv_integer(Node& node) { return convolution(node, {0, {}, 2}, {1, {}, 3}).codes; }

Results qlinear_conv(Node& node) {
  Quantized y = convolution(node, {0, 1, 2}, {3, 4, 5});
  if (node.has_input(8)) add_bias(y, ops::per_channel(node.input(8), y.codes, "the bias"));
  return ops::requantize(y, result_grid(node, 6));
}

ops::Packing packing_of(Node& node) {
  if (node.has("bits") == (node.has("radix") || node.has("group_size"))) {
    fail<ModelError>("it needs either `bits`, or `radix` and `group_size`");
  }
  if (node.has("bits")) return ops::Packing::of_bits(node.integer("bits"));
  return {node.integer("radix"), node.integer("group_size")};
}

Results pack(Node& node) {
  const Tensor codes = node.input(0);
  const ops::Packing packing = packing_of(node);
  const DType word = type_attribute(node, "output_type", DType::U8);
  return ops::pack(codes, node.integer("axis", -1), packing, word);
}

Results unpack(Node& node) {
  const Tensor words = node.input(0);
  const Expr count = node.count(1, "the count");
  const ops::Packing packing = packing_of(node);
  return ops::unpack(words, node.integer("axis", -1), packing, count);
}

Results dequantize_packed(Node& node) {
  const Tensor bytes = node.input(0);
  const Ints sizes = node.integers("shape");
  const Tensor y = ops::decode_gguf(bytes, node.text("format"), {sizes.begin(), sizes.end()});
  return ops::astype(y, float_attribute(node, "output_dtype", DType::F32));
}

}  // namespace

Quantized quantized_input(Node& node, QuantizedPositions at, const Spread& spread) {
  const Tensor codes = node.input(at.codes);
  require_byte_codes(codes, at.codes);
  const auto shaped = [&](Tensor parameter) {
    return spread ? spread(parameter, codes) : ops::per_tensor(parameter);
  };
  return {codes, shaped(at.scale ? node.input(*at.scale, Elements::Float) : Tensor()),
          shaped(zero_point_of(node, at.zero_point, codes))};
}

ops::Grid result_grid(Node& node, size_t scale, std::optional<DType> fallback) {
  const Tensor step = ops::per_tensor(node.input(scale, Elements::Float));
  if (fallback && !node.has_input(scale + 1)) return {*fallback, step, {}};
  const Tensor zero_point = node.input(scale + 1);
  require_byte_codes(zero_point, scale + 1);
  return {zero_point.dtype(), step, ops::per_tensor(zero_point)};
}

void add_bias(Quantized& product, Tensor bias) {
  ops::require_broadcasts_to(bias, product.codes.shape(), "the bias");
  product.codes = ops::map(product.codes, bias, std::plus<>());
}

Results quantize_linear(Node& node) {
  const Tensor x = node.input(0, Elements::Number);
  const Tensor scale = node.input(1, Elements::Number);
  const Tensor zero_point = node.optional_input(2);
  const DType implied = zero_point.defined() ? zero_point.dtype() : DType::U8;
  const DType dtype = type_attribute(node, "output_dtype", implied);
  if (zero_point.defined() && dtype != implied) {
    fail<ModelError>("`output_dtype` is {}, and must be the type of the zero point, {}",
                     name_of(dtype), name_of(implied));
  }
  if (dtype == DType::Bool || size_of(dtype) > (is_integer(dtype) ? 2 : 1)) {
    fail<ModelError>("codes must be integers of up to 16 bits or floats of up to 8, but are {}",
                     name_of(dtype));
  }
  const ops::Grid grid{dtype, spread_by_attributes(node, scale, x),
                       spread_by_attributes(node, zero_point, x), node.flag("saturate", true)};
  return ops::quantize(x, grid, float_attribute(node, "precision", precision_of(scale)));
}

Results dequantize_linear(Node& node) {
  const Tensor codes = node.input(0, Elements::Number);
  if (size_of(codes.dtype()) > 2 && codes.dtype() != DType::I32) {
    fail<ModelError>("the codes must be i32 or have up to 16 bits, but are {}",
                     ops::describe(codes));
  }
  const Tensor scale = node.input(1, Elements::Float);
  const Quantized x{codes, spread_by_attributes(node, scale, codes),
                    spread_by_attributes(node, zero_point_of(node, 2, codes), codes)};
  return ops::astype(ops::dequantize(x),
                     float_attribute(node, "output_dtype", precision_of(scale)));
}

Operators quantized_operators() {
  return {
      {"QuantizeLinear", quantize_linear},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", dynamic_quantize_linear},
      {"MatMulInteger", matmul_integer},
      {"ConvInteger", conv_integer},
      {"QLinearMatMul", qlinear_matmul},
      {"QLinearConv", qlinear_conv},
      {"Pack", pack},
      {"Unpack", unpack},
      {"DequantizePacked", dequantize_packed,
       "Not the formats that need a codebook: `iq1_*`, `iq2_*` and `iq3_*`."},
  };
}

}  // namespace plait::onnx
