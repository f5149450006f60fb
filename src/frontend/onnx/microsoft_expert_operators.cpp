// ONNX Runtime's mixtures of experts, with weights of floats or of a few bits.
#include <limits>

#include "base/error.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "ir/traverse.hpp"
#include "ops/experts.hpp"
#include "ops/indexed.hpp"
#include "ops/movement.hpp"
#include "ops/packing.hpp"
#include "ops/quantize.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

/// The weights are [experts, columns, depth].
struct Layer {
  Tensor weights, bias;
};

/// Each gate is followed by the value that it lets through.
Tensor swiglu(Node& node, Tensor x) {
  if (const int64_t fusion = node.integer("swiglu_fusion", 0); fusion != 1) {
    fail<UnsupportedError>("`swiglu_fusion` is {}, and only 1 is supported", fusion);
  }
  const double alpha = node.real("activation_alpha", 1);
  const double beta = node.real("activation_beta", 0);
  const double limit = node.real("swiglu_limit", std::numeric_limits<float>::infinity());
  const Expr width = ops::divide_evenly(x.context(), x.dim(2), 2, "the first layer's width");
  return ops::compute(x.context(), ops::replaced(x.shape(), 2, width), [&](const Exprs& i) {
    const Expr gate = min(x({i[0], i[1], 2 * i[2]}), limit);
    const Expr value = clamp(x({i[0], i[1], 2 * i[2] + 1}), -limit, limit);
    return gate * ops::sigmoid(gate * alpha) * (value + beta);
  });
}

Tensor activated(Node& node, Tensor x) {
  using Function = Expr (*)(Expr);
  const auto function = node.choice<Function>("activation_type",
                                              {{"relu", [](Expr e) { return max(e, 0.0); }},
                                               {"gelu", ops::gelu_tanh},
                                               {"silu", [](Expr e) { return e * ops::sigmoid(e); }},
                                               {"identity", [](Expr e) { return e; }},
                                               {"swiglu", nullptr}});
  if (function == nullptr) return swiglu(node, x);
  node.ignore({"swiglu_fusion", "activation_alpha", "activation_beta", "swiglu_limit"});
  return ops::map(x, function);
}

Tensor mixture(Node& node, const Layer& first, const Layer& second, bool shares_add_up) {
  for (const auto* name : {"use_sparse_mixer", "swiglu_limit_after_activation"})
    refuse_attribute(node, name);
  const Tensor input = node.input(0, Elements::Float);
  ops::require_min_rank(input, 2);
  const Tensor x = ops::reshape(
      input, {product(ops::take(input.shape(), input.rank() - 1)), input.shape().back()});
  const Tensor scores = ops::in_accumulator_type(node.input(1, Elements::Float));
  ops::require_rank(first.weights, 3, "the experts' weights");
  const Expr experts = first.weights.dim(0);
  ops::require_shape(scores, {x.dim(0), experts}, "the router's scores");

  const ops::Top top = ops::top_k(scores, positive_integer(node, "k", 1), 1, /*largest=*/true);
  const Tensor shares = shares_add_up
                            ? ops::softmax(top.values, {1})
                            : ops::take_along_axis(ops::softmax(scores, {1}), top.indices, 1);
  const ops::Routing routing(top.indices, experts);
  const Tensor inner = routing.project(routing.dispatch(x), first.weights, first.bias);
  const Tensor outer = routing.project(activated(node, inner), second.weights, second.bias);
  ops::require_shape(second.weights, {experts, x.dim(1), second.weights.dim(2)},
                     "the second layer's weights");
  return ops::reshape(routing.combine(outer, ops::astype(shares, x.dtype())), input.shape());
}

Results float_mixture(Node& node) {
  refuse_input(node, 6, "fc3_experts_weights");
  return mixture(node, {node.input(2), node.optional_input(3)},
                 {node.input(4), node.optional_input(5)}, node.flag("normalize_routing_weights"));
}

/// From codes at `position`, then scales and a bias. Scales are for each column, or for its blocks.
Layer quantized_layer(Node& node, size_t position, size_t zero_points, std::string_view own_bits) {
  const int64_t bits = code_bits(node, own_bits, code_bits(node, "expert_weight_bits"));
  const auto unpacked = [&](Tensor bytes, const Shape& shape, std::string_view role) {
    const size_t last = shape.size() - 1;
    ops::require_shape(bytes, ops::replaced(shape, last, ceil_div(shape[last] * bits, 8)), role);
    return ops::unpack(bytes, -1, ops::Packing::of_bits(bits), shape[last]);
  };
  const Tensor bytes = node.input(position);
  ops::require_rank(bytes, 3, "the experts' weights");
  const Expr depth = simplify(bytes.dim(2) * (8 / bits));
  const Tensor codes = unpacked(bytes, ops::replaced(bytes.shape(), 2, depth), "the weights");

  const Tensor scales = node.input(position + 1, Elements::Float);
  const bool has_blocks = scales.rank() == 3;
  node.ignore({"block_size"});
  const auto spread = [&](Tensor parameter) {
    if (has_blocks)
      return ops::per_block(parameter, codes, 2, positive_integer(node, "block_size"));
    ops::require_shape(parameter, ops::take(codes.shape(), 2), "the scales");
    return ops::expand_dims(parameter, {2});
  };
  const Tensor scale = spread(scales);
  const Tensor zero_point =
      node.has_input(zero_points)
          ? spread(unpacked(node.input(zero_points), scales.shape(), "the zero points"))
          : middle_code(node.context(), bits);
  const Tensor bias = node.optional_input(position + 2);
  const DType dtype = node.input(0).dtype();
  return {ops::astype(ops::dequantize({codes, scale, zero_point}), dtype), bias};
}

Results quantized_mixture(Node& node) {
  refuse_input(node, 8, "fc3_experts_weights");
  refuse_input(node, 14, "router_weights");
  node.choice<bool>("quant_type", {{"int", true}});
  if (node.integer("weights_prepacked", 0) > 0)
    fail<UnsupportedError>("the weights are packed for CUDA; export the model with `-e cpu`");
  // On a CPU, ONNX Runtime's shares add up to 1 whatever the attribute says.
  node.ignore({"normalize_routing_weights", "accuracy_level", "fc3_expert_weight_bits"});
  const Layer first = quantized_layer(node, 2, 11, "fc1_expert_weight_bits");
  return mixture(node, first, quantized_layer(node, 5, 12, "fc2_expert_weight_bits"), true);
}

}  // namespace

Operators microsoft_expert_operators() {
  return {
      {"MoE", float_mixture, "No third layer or sparse mixer. SwiGLU must be interleaved."},
      {"QMoE", quantized_mixture,
       "As MoE, with integers of 2, 4 or 8 bits as they are exported for a CPU. No "
       "`router_weights`."},
  };
}

}  // namespace plait::onnx
