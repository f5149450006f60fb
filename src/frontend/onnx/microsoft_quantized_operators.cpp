// ONNX Runtime's operators on quantized tensors. Those that are not products dequantize, do what
// their float namesakes do, and quantize again.
#include "base/error.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "frontend/onnx/quantized_inputs.hpp"
#include "frontend/onnx/window_attributes.hpp"
#include "ops/movement.hpp"
#include "ops/packing.hpp"
#include "ops/scalar.hpp"
#include "ops/window.hpp"

namespace plait::onnx {
namespace {

using ops::Quantized;

/// The values of an input that its scale and zero point follow.
Tensor real_input(Node& node, size_t position) {
  return ops::dequantize(quantized_input(node, {position, position + 1, position + 2}));
}

/// For a result that has the type of input 0, unless its zero point says otherwise.
Tensor quantized_result(Node& node, size_t scale, Tensor y) {
  return ops::quantize(y, result_grid(node, scale, node.input(0).dtype()));
}

template <class Operation>
Results binary(Node& node) {
  const Tensor a = real_input(node, 0);
  return quantized_result(node, 6, ops::map(a, real_input(node, 3), Operation()));
}

Results sigmoid(Node& node) {
  return quantized_result(node, 3, ops::map(real_input(node, 0), ops::sigmoid));
}

Results leaky_relu(Node& node) {
  const double alpha = node.real("alpha", 0.01F);
  const auto leaky = [&](Expr x) { return select(x < 0, x * alpha, x); };
  return quantized_result(node, 3, ops::map(real_input(node, 0), leaky));
}

Results softmax(Node& node) {
  const Tensor x = real_input(node, 0);
  const int axis = ops::normalize_axis(node.integer("axis", -1), x.rank());
  const int end = node.integer("opset") < 13 ? x.rank() : axis + 1;
  return quantized_result(node, 3, ops::softmax(x, ops::axis_range(axis, end)));
}

Results global_average_pool(Node& node) {
  const Tensor x = real_input(node, 0);
  ops::require_min_rank(x, 3);
  const Ints axes =
      node.flag("channels_last") ? ops::axis_range(1, x.rank() - 1) : ops::axis_range(2, x.rank());
  return quantized_result(node, 3, ops::mean(x, axes));
}

Results average_pool(Node& node) {
  const Tensor x = real_input(node, 0);
  ops::require_min_rank(x, 3);
  const int channels = node.flag("channels_last") ? x.rank() - 1 : 1;
  const ops::Window window = pool_window(node);
  const Tensor image = ops::move_axis(x, channels, 1);
  // Unlike AveragePool, it counts with the padding any cells that `ceil_mode` puts beyond that.
  const auto over_window = [&](Expr sum) {
    return sum / ops::same_type(sum, product(window.size));
  };
  const Tensor y = node.flag("count_include_pad")
                       ? ops::map(ops::sum_pool(image, window), over_window)
                       : ops::average_pool(image, window, false);
  return quantized_result(node, 3, ops::move_axis(y, 1, channels));
}

Results concat(Node& node) {
  Tensors parts{real_input(node, 2)};
  for (size_t at = 5; at < node.input_count(); at += 3) parts.push_back(real_input(node, at));
  const Tensor y = ops::concatenate(parts, node.integer("axis"));
  return ops::quantize(y, result_grid(node, 0));
}

Results where(Node& node) {
  const Tensors in{node.input(0), real_input(node, 1), real_input(node, 4)};
  return ops::quantize(ops::where(in[0], in[1], in[2]), result_grid(node, 7));
}

// Products of 8-bit codes.

Results dynamic_quantize_matmul(Node& node) {
  const Quantized a = ops::quantize_to_range(node.input(0));
  const Quantized product = ops::matmul(a, quantized_input(node, {1, 2, 3}, ops::per_column));
  return with_bias(node, 4, ops::dequantize(product));
}

Results matmul_integer_to_float(Node& node) {
  // The scales come from a Mul after the product, in either order, and broadcast as they did there.
  Quantized a = quantized_input(node, {0, {}, 4}, ops::per_row);
  Quantized b = quantized_input(node, {1, {}, 5}, ops::per_column);
  a.scale = node.input(2, Elements::Float);
  b.scale = node.input(3, Elements::Float);
  return with_bias(node, 6, ops::astype(ops::dequantize(ops::matmul(a, b)), a.scale.dtype()));
}

Results gemm(Node& node) {
  for (const size_t position : {0, 3}) ops::require_rank(node.input(position), 2, "each operand");
  const Tensor right = transposed_if(node, "transB", node.input(3));
  Quantized a = quantized_input(node, {0, 1, 2});
  Quantized b = quantized_input(
      node, {3, 4, 5}, [&](Tensor parameter, Tensor) { return ops::per_column(parameter, right); });
  a.codes = transposed_if(node, "transA", a.codes);
  b.codes = right;
  const double alpha = node.real("alpha", 1);
  a.scale = ops::map(a.scale, [&](Expr scale) { return scale * alpha; });
  Quantized product = ops::matmul(a, b);
  if (node.has_input(6)) add_bias(product, node.input(6));
  if (!node.has_input(7) && !node.has_input(8)) return ops::dequantize(product);
  return ops::requantize(product, result_grid(node, 7));
}

// Weights of a few bits, with a scale for each block.

/// As f32[N, K]. Older files have flat scales and zero points.
Tensor nbits_weights(Node& node) {
  const int64_t bits = code_bits(node, "bits");
  const ops::Packing packing = ops::Packing::of_bits(bits);
  const int64_t block = positive_integer(node, "block_size");
  const Expr columns = positive_integer(node, "N");
  const Expr depth = positive_integer(node, "K");
  const Expr blocks = ceil_div(depth, block);
  const auto by_column = [&](Tensor x, Expr count) {
    if (x.rank() > 1)
      ops::require_shape(x, ops::replaced(x.shape(), 0, columns),
                         "each of the weights and their parameters");
    return ops::reshape(x, {columns, count});
  };
  const auto unpacked = [&](Tensor bytes, Expr count) {
    return ops::unpack(by_column(bytes, ceil_div(count * bits, 8)), 1, packing, count);
  };
  const Tensor codes = ops::narrow(unpacked(node.input(1), blocks * block), 1, 0, depth);
  const auto spread = [&](Tensor parameter) {
    if (!node.has_input(4)) return ops::per_block(parameter, codes, 1, block);
    const Tensor block_numbers = ops::slice(node.input(4), {{0, 0, depth}});
    ops::require_shape(block_numbers, {depth}, "`g_idx`");
    return ops::take(parameter, block_numbers, 1);
  };
  const Tensor scale = spread(by_column(node.input(2, Elements::Float), blocks));
  if (!node.has_input(3)) return ops::dequantize({codes, scale, middle_code(node.context(), bits)});
  const Tensor zero_points = node.input(3);
  const bool is_packed = !is_float(zero_points.dtype());
  return ops::dequantize(
      {codes, scale,
       spread(is_packed ? unpacked(zero_points, blocks) : by_column(zero_points, blocks))});
}

Results matmul_nbits(Node& node) {
  refuse_attribute(node, "weight_prepacked");
  Tensor a = node.input(0, Elements::Float);
  // The level permits less precision, and does not ask for it. Of the levels, only int8 gains.
  constexpr int64_t kInt8Level = 4;
  const bool has_plain_codes =
      !node.has_input(4) && !(node.has_input(3) && is_float(node.input(3).dtype()));
  if (node.integer("accuracy_level", 0) == kInt8Level && a.dtype() == DType::F32 && a.rank() > 0 &&
      has_plain_codes && node.input(1).is_constant())
    a = ops::may_quantize(a, positive_integer(node, "block_size"));
  if (ir::product(node.input(1).shape()).integer() == 0) {
    fail<UnsupportedError>("empty weights, which stand for zeros, are not supported");
  }
  const Tensor weights = ops::transpose(ops::astype(nbits_weights(node), a.dtype()), {1, 0});
  return with_bias(node, 5, ops::matmul(a, weights));
}

/// The values of bitsandbytes' codes, as shares of their block's largest magnitude: its 4-bit
/// floats, and its quantiles of a normal distribution.
Tensor bnb4_levels(Node& node) {
  const Exprs floats{0.0,  1.0 / 192,  2.0 / 3,  1.0,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
                     -0.0, -1.0 / 192, -2.0 / 3, -1.0, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
  const Exprs quantiles{-1.0,         -0.696192801, -0.525073051,  -0.394917488,
                        -0.284441382, -0.184773430, -0.0910500363, 0.0,
                        0.0795802996, 0.160930201,  0.246112302,   0.337915242,
                        0.440709829,  0.562617004,  0.722956836,   1.0};
  return ops::from_elements(node.context(), DType::F32, {16},
                            node.flag("quant_type") ? quantiles : floats);
}

/// The blocks run through all of [N, K], and a byte's first code is in its high bits.
Results matmul_bnb4(Node& node) {
  node.ignore({"training_mode"});
  const Tensor a = node.input(0, Elements::Float);
  const Expr columns = positive_integer(node, "N");
  const Expr depth = positive_integer(node, "K");
  const Expr block = positive_integer(node, "block_size");
  const Shape shape = ops::valid_shape(node.context(), {columns, depth});
  if (node.input(1).dtype() != DType::U8)
    fail<ModelError>("the codes must be u8, but are {}", ops::describe(node.input(1)));
  const Tensor bytes = ops::reshape(node.input(1), {ceil_div(columns * depth, 2)});
  const Tensor scales =
      ops::reshape(node.input(2, Elements::Float), {ceil_div(columns * depth, block)});
  const Tensor levels = bnb4_levels(node);
  const Tensor weights = ops::compute(node.context(), shape, [&](const Exprs& i) {
    const Expr at = flatten(i, shape);
    const Expr code = (cast(DType::I32, bytes({at / 2})) >> cast(DType::I32, 4 - at % 2 * 4)) & 15;
    return cast(a.dtype(),
                levels({cast(ir::kIndex, code)}) * cast(DType::F32, scales({at / block})));
  });
  return ops::matmul(a, node.flag("transB", true) ? ops::transpose(weights, {1, 0}) : weights);
}

/// Gathers first and dequantizes after, so that the table stays small.
Results gather_block_quantized(Node& node) {
  const Tensor table = node.input(0, Elements::Number);
  const Tensor indices = ops::astype(node.input(1, Elements::Integer), DType::I64);
  const int axis = ops::normalize_axis(node.integer("gather_axis", 0), table.rank());
  const int blocked = ops::normalize_axis(node.integer("quantize_axis", 1), table.rank());
  const bool is_packed = table.dtype() == DType::U8;
  node.ignore({"bits"});
  const int64_t bits = is_packed ? code_bits(node, "bits") : 8;
  if (bits < 8 && (blocked != table.rank() - 1 || blocked == axis)) {
    fail<UnsupportedError>(
        "packed codes must be quantized along their last axis, {}, and gathered "
        "along another",
        table.rank() - 1);
  }
  const int64_t block = node.integer("block_size", 128) == 0
                            ? ir::kLargestSize
                            : positive_integer(node, "block_size", 128);
  const Expr length = table.dim(blocked) * (8 / bits);
  const Expr blocks = ceil_div(length, block);

  const Expr rows = cast(DType::I64, table.dim(axis));
  const Tensor is_inside = ops::map(indices, [&](Expr i) { return (-rows <= i) & (i < rows); });
  const Tensor chosen = ops::map({indices, is_inside}, [&](const Exprs& e) {
    return select(e[1], select(e[0] < 0, e[0] + rows, e[0]), ops::same_type(rows, 0));
  });
  const auto unpacked = [&](Tensor x, Expr count) {
    return bits == 8 ? x : ops::unpack(x, -1, ops::Packing::of_bits(bits), count);
  };
  const Tensor codes = unpacked(ops::take(table, chosen, axis), length);
  const auto spread = [&](Tensor parameter) {
    const Shape shape = ops::replaced(table.shape(), blocked, blocks);
    ops::require_broadcasts_to(parameter, shape, "each scale and zero point");
    parameter = ops::broadcast_to(parameter, shape);
    if (blocked == axis) {
      return ops::take(parameter, ops::map(chosen, [&](Expr i) { return i / block; }), axis);
    }
    const int moved = blocked < axis ? blocked : blocked + indices.rank() - 1;
    return ops::per_block(ops::take(parameter, chosen, axis), codes, moved, block);
  };
  const Tensor scale = node.input(2, Elements::Float);
  Tensor zero_point = is_packed ? middle_code(node.context(), bits) : Tensor();
  if (node.has_input(3)) zero_point = spread(unpacked(node.input(3), blocks));
  const Tensor y = ops::astype(ops::dequantize({codes, spread(scale), zero_point}), scale.dtype());

  // An index that is out of range gives zeros.
  const Ints trailing = ops::axis_range(indices.rank(), y.rank() - axis);
  return ops::where(ops::expand_dims(is_inside, trailing), y,
                    ops::full(node.context(), {}, ir::literal(y.dtype(), 0)));
}

}  // namespace

int64_t code_bits(Node& node, std::string_view name, int64_t fallback) {
  const int64_t bits = node.integer(name, fallback);
  if (bits == 2 || bits == 4 || bits == 8) return bits;
  fail<UnsupportedError>("`{}` is {}, and the supported values are 2, 4 and 8", name, bits);
}

Tensor middle_code(ir::Context& context, int64_t bits) {
  return ops::full(context, {}, ir::literal(DType::U8, 1 << (bits - 1)));
}

Operators microsoft_quantized_operators() {
  return {
      {"QuantizeLinear", quantize_linear},
      {"DequantizeLinear", dequantize_linear},
      {"QLinearAdd", binary<std::plus<>>},
      {"QLinearMul", binary<std::multiplies<>>},
      {"QLinearSigmoid", sigmoid},
      {"QLinearLeakyRelu", leaky_relu},
      {"QLinearSoftmax", softmax},
      {"QLinearGlobalAveragePool", global_average_pool},
      {"QLinearAveragePool", average_pool},
      {"QLinearConcat", concat},
      {"QLinearWhere", where},
      {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
      {"MatMulIntegerToFloat", matmul_integer_to_float},
      {"QGemm", gemm},
      {"MatMulNBits", matmul_nbits, "2, 4 or 8 bits, not prepacked or empty."},
      {"MatMulBnb4", matmul_bnb4},
      {"GatherBlockQuantized", gather_block_quantized,
       "Codes packed into bytes must be quantized along the last axis."},
  };
}

}  // namespace plait::onnx
