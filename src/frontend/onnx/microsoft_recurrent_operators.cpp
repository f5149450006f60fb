// ONNX Runtime's linear attention, and the convolution and gates that surround it.
#include "base/error.hpp"
#include "frontend/onnx/linear_attention.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "ops/indexed.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

/// The state has `kv_num_heads`. The queries may have more or fewer, and the keys fewer.
Results linear_attention(Node& node) {
  refuse_attribute(node, "state_window");
  const int64_t query = positive_integer(node, "q_num_heads");
  const int64_t state = positive_integer(node, "kv_num_heads");
  for (const size_t position : {0, 1})
    ops::require_rank(node.input(position), 3, "each of the queries and keys");
  const int64_t depth = node.input(0).dim(2).integer().value_or(0) / query;
  const auto width = node.input(1).dim(2).integer();
  const int64_t key = depth > 0 && width ? *width / depth : state;
  if (key < 1 || state % key != 0 || std::max(query, state) % std::min(query, state) != 0) {
    fail<ModelError>(
        "`kv_num_heads` ({}) must be a multiple of the keys' {} heads, and a multiple or a factor "
        "of `q_num_heads` ({})",
        state, key, query);
  }
  return linear_attention_of(node, {query, key, state, std::max(query, state)});
}

Results causal_conv(Node& node) {
  for (const auto* name : {"state_window", "channels_last"}) refuse_attribute(node, name);
  if (const int64_t axes = node.integer("ndim", 1); axes != 1)
    fail<UnsupportedError>("the attribute `ndim` is {}, and only 1 is supported", axes);
  return as_standard("CausalConvWithState", node);
}

Results linear_attention_gate(Node& node) {
  const Tensor a = node.input(0, Elements::Float);
  const Tensor shifted = with_bias(node, 1, ops::astype(a, DType::F32));
  ops::require_shape(node.input(2), {a.shape().back()}, "`decay_scale`");
  Tensors results{ops::map(shifted, node.input(2), [&](Expr x, Expr scale) {
    return cast(a.dtype(), scale * ops::softplus(x));
  })};
  if (node.has_input(3)) results.push_back(ops::map(node.input(3, Elements::Float), ops::sigmoid));
  return results;
}

/// Each run of elements that is as long as the gain is normalised apart.
Results gated_rms_norm(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  const Tensor gain = ops::in_accumulator_type(node.input(1, Elements::Float));
  const Tensor gate = ops::in_accumulator_type(node.input(2, Elements::Float));
  ops::require_min_rank(x, 1);
  ops::require_rank(gain, 1, "the scale");
  ops::require_shape(gate, x.shape(), "the gate");
  const Expr runs = ops::divide_evenly(x.context(), x.shape().back(), gain.dim(0), "the last size");
  const Shape shape = ops::joined(ops::take(x.shape(), x.rank() - 1), {runs, gain.dim(0)});
  const Tensor normal = ops::rms_normalize(ops::reshape(ops::in_accumulator_type(x), shape), {-1},
                                           node.real("epsilon", 1e-5F));
  const bool is_silu =
      node.choice<bool>("activation", {{"silu", true}, {"swish", true}, {"sigmoid", false}});
  return ops::map(ops::reshape(ops::scale_and_shift(normal, gain, {}), x.shape()), gate,
                  [&](Expr y, Expr z) {
                    return cast(x.dtype(), y * (is_silu ? z * ops::sigmoid(z) : ops::sigmoid(z)));
                  });
}

Results gated_add(Node& node) {
  refuse_input(node, 3, "gate_weight");
  const Tensor x = node.input(0, Elements::Float);
  ops::require_min_rank(x, 1);
  ops::require_shape(node.input(1), x.shape(), "the second operand");
  ops::require_shape(node.input(2), ops::replaced(x.shape(), x.rank() - 1, 1), "the gate");
  return ops::map(x, ops::map(node.input(1), node.input(2), std::multiplies<>()), std::plus<>());
}

}  // namespace

Operators microsoft_recurrent_operators() {
  return {
      {"LinearAttention", linear_attention, "No `state_window`. Tokens are taken one at a time."},
      {"CausalConvWithState", causal_conv, "One axis, channels first, and no `state_window`."},
      {"LinearAttentionGate", linear_attention_gate},
      {"GatedRMSNorm", gated_rms_norm},
      {"GatedAdd", gated_add, "No `gate_weight`."},
      {"DynamicQuantizeLSTM", dynamic_quantize_lstm},
  };
}

}  // namespace plait::onnx
