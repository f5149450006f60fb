// ONNX Runtime's fused activations, normalisations and products, taken apart again.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "ops/indexed.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

template <Expr (*kGelu)(Expr)>
Results bias_gelu(Node& node) {
  return ops::map(with_bias(node, 1, node.input(0, Elements::Float)), kGelu);
}

Results gelu(Node& node) { return ops::map(node.input(0, Elements::Float), ops::gelu); }

Results quick_gelu(Node& node) {
  const double alpha = node.real("alpha", 1.702F);
  return ops::map(node.input(0, Elements::Float),
                  [&](Expr x) { return x * ops::sigmoid(x * alpha); });
}

// Normalising.

double epsilon_of(Node& node) { return node.real("epsilon", 1e-12F); }

/// As ops::standardize, about 0 instead of the mean.
ops::Standardized standardize_about_zero(Tensor x, const Ints& axes, double epsilon) {
  const Tensor square = ops::mean(ops::map(x, x, std::multiplies<>()), axes);
  const Tensor factor = ops::map(square, [&](Expr e) { return 1.0 / sqrt(e + epsilon); });
  return {ops::map(x, factor, std::multiplies<>()),
          ops::full(x.context(), factor.shape(), ir::literal(x.dtype(), 0)), factor};
}

Results simplified_layer_norm(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  const Tensor scale = node.input(1, Elements::Float);
  const DType stash = stash_type_of(node);
  const Ints axes =
      ops::axis_range(ops::normalize_axis(node.integer("axis", -1), x.rank()), x.rank());
  const auto standardize = [&](Tensor t) {
    return standardize_about_zero(stash == DType::F64 ? ops::astype(t, stash) : t, axes,
                                  node.real("epsilon", 1e-5F));
  };
  return Tensors{ops::scale_and_shift(ops::astype(standardize(x).value, scale.dtype()), scale, {}),
                 ops::astype(standardize(ops::in_accumulator_type(x)).inverse_deviation, stash)};
}

template <bool kSimplified>
Results skip_layer_norm(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  const Tensor skip = node.input(1);
  ops::require_broadcasts_to(skip, x.shape(), "the skipped input");
  const Tensor sum = with_bias(node, kSimplified ? 3 : 4, ops::map(x, skip, std::plus<>()));
  const auto standardize = kSimplified ? standardize_about_zero : ops::standardize;
  const ops::Standardized parts = standardize(sum, {-1}, epsilon_of(node));
  const ops::Standardized wide = standardize(ops::in_accumulator_type(sum), {-1}, epsilon_of(node));
  const Tensor gain = node.input(2);
  const Tensor shift = kSimplified ? Tensor() : node.optional_input(3);
  return Tensors{ops::scale_and_shift(parts.value, gain, shift), ops::astype(wide.mean, DType::F32),
                 ops::astype(wide.inverse_deviation, DType::F32), sum};
}

/// For each sample, how many of its tokens the mask keeps; 0 without a mask.
Tensor token_counts(Tensor mask, Tensor words) {
  if (!mask.defined())
    return ops::full(words.context(), {words.dim(0)}, ir::literal(DType::I32, 0));
  ops::require_shape(mask, words.shape(), "the mask");
  const Tensor kept = ops::map(mask, [](Expr e) { return cast(DType::I32, eq(e, 1)); });
  return ops::squeeze(ops::sum(kept, {1}), {1});
}

Results embed_layer_norm(Node& node) {
  node.ignore({"mask_index_type"});
  const Tensor words = node.input(0);
  ops::require_rank(words, 2, "the word numbers");
  const auto embedded = [&](Tensor numbers, size_t position) {
    const Tensor table = node.input(position, Elements::Float);
    ops::require_rank(table, 2, "each embedding");
    ops::require_broadcasts_to(numbers, words.shape(), "each list of positions or segments");
    return ops::take(table, numbers, 0);
  };
  const Tensor positions = node.has_input(8) ? node.input(8)
                                             : ops::compute(node.context(), {words.dim(1)},
                                                            [](const Exprs& i) { return i[0]; });
  Tensor sum = embedded(words, 2);
  sum = ops::map(sum, embedded(positions, 3), std::plus<>());
  if (node.has_input(1) || node.has_input(4)) {
    sum = ops::map(sum, embedded(node.input(1), 4), std::plus<>());
  }
  const Tensor value = ops::standardize(sum, {-1}, epsilon_of(node)).value;
  const Tensor gain = node.input(5);
  return Tensors{ops::scale_and_shift(value, gain, node.input(6)),
                 token_counts(node.optional_input(7), words), sum};
}

// Products.

/// With the first axis moved to be the rows, if the attribute says so.
Tensor batch_transposed_if(Node& node, std::string_view attribute, Tensor x) {
  if (node.integer(attribute, 0) == 0) return x;
  ops::require_min_rank(x, 3, fmt::format("with `{}`, the operand", attribute));
  return ops::move_axis(x, 0, x.rank() - 2);
}

Results fused_matmul(Node& node) {
  const Tensor a = batch_transposed_if(node, "transBatchA", node.input(0, Elements::Float));
  const Tensor b = batch_transposed_if(node, "transBatchB", node.input(1));
  const Tensor left = transposed_if(node, "transA", a);
  const Tensor product = ops::matmul(left, transposed_if(node, "transB", b));
  const double alpha = node.real("alpha", 1);
  return alpha == 1 ? product : ops::map(product, [&](Expr e) { return e * alpha; });
}

/// Between each row of one matrix and each row of another.
Results distances(Node& node) {
  const Tensor a = node.input(0, Elements::Float);
  const Tensor b = node.input(1);
  for (const Tensor x : {a, b}) ops::require_rank(x, 2, "each operand");
  ops::require_same_type({a, b});
  ops::require_shape(b, {b.dim(0), a.dim(1)}, "the second operand");
  const Tensor squares = ops::compute(node.context(), {a.dim(0), b.dim(0)}, [&](const Exprs& i) {
    return sum(node.context(), {a.dim(1)}, [&](const Exprs& k) {
      const Expr gap = a({i[0], k[0]}) - b({i[1], k[0]});
      return gap * gap;
    });
  });
  const bool takes_root =
      node.choice<bool>("metric", {{"sqeuclidean", false}, {"euclidean", true}});
  return takes_root ? ops::map(squares, ir::sqrt) : squares;
}

Results expand_dims(Node& node) {
  const Tensor x = node.input(0);
  ops::item(node.input(1), "the axis");
  return ops::expand_dims(x, node.fixed(1, "the axis"));
}

/// Applies the attribute `activation`, and asks for its parameters by number.
Tensor activated(Node& node, Tensor y, const std::function<double(size_t)>& parameter) {
  enum class Kind : uint8_t { None, Relu, Tanh, Sigmoid, LeakyRelu, Clip, HardSigmoid };
  const auto kind = node.choice<Kind>("activation", {{"", Kind::None},
                                                     {"Relu", Kind::Relu},
                                                     {"Tanh", Kind::Tanh},
                                                     {"Sigmoid", Kind::Sigmoid},
                                                     {"LeakyRelu", Kind::LeakyRelu},
                                                     {"Clip", Kind::Clip},
                                                     {"HardSigmoid", Kind::HardSigmoid}});
  ops::require_type(y, Elements::Float);
  return ops::map(y, [&](Expr x) {
    switch (kind) {
      case Kind::None: break;
      case Kind::Relu: return max(x, 0.0);
      case Kind::Tanh: return tanh(x);
      case Kind::Sigmoid: return ops::sigmoid(x);
      case Kind::LeakyRelu: return select(x < 0, x * parameter(0), x);
      case Kind::Clip: return clamp(x, parameter(0), parameter(1));
      case Kind::HardSigmoid: return ops::hard_sigmoid(x, parameter(0), parameter(1));
    }
    return x;
  });
}

Results fused_conv(Node& node) {
  Tensor y = as_standard("Conv", node).tensors[0];
  if (node.has_input(3)) {
    ops::require_shape(node.input(3), y.shape(), "the addend");
    y = ops::map(y, node.input(3), std::plus<>());
  }
  const std::vector<float> given =
      node.has("activation_params") ? node.reals("activation_params") : std::vector<float>();
  return activated(node, y, [&](size_t n) {
    if (n < given.size()) return given[n];
    fail<ModelError>("`activation_params` has {} entries, and this activation needs more",
                     given.size());
  });
}

Results fused_gemm(Node& node) {
  return activated(node, as_standard("Gemm", node).tensors[0], [&](size_t n) {
    return node.real(n == 0 ? "activation_alpha" : "activation_beta");
  });
}

}  // namespace

Tensor with_bias(Node& node, size_t position, Tensor x) {
  if (!node.has_input(position)) return x;
  ops::require_min_rank(x, 1);
  ops::require_shape(node.input(position), {x.shape().back()}, "the bias");
  return ops::map(x, node.input(position), std::plus<>());
}

int64_t positive_integer(Node& node, std::string_view name, std::optional<int64_t> fallback) {
  const int64_t value = node.integer(name, fallback);
  if (value >= 1 && value <= INT32_MAX) return value;
  fail<ModelError>("`{}` is {}, and must be from 1 to 2^31 - 1", name, value);
}

void refuse_input(const Node& node, size_t position, std::string_view name) {
  if (node.has_input(position)) fail<UnsupportedError>("the input `{}` is not supported", name);
}

void refuse_attribute(Node& node, std::string_view name) {
  if (const int64_t value = node.integer(name, 0); value != 0) {
    fail<UnsupportedError>("the attribute `{}` is {}, and only 0 is supported", name, value);
  }
}

Operators microsoft_operators() {
  constexpr std::string_view kActivations =
      "The activations Relu, LeakyRelu, Tanh, Sigmoid, HardSigmoid and Clip.";
  Operators table{
      {"Gelu", gelu},
      {"BiasGelu", bias_gelu<ops::gelu>},
      {"FastGelu", bias_gelu<ops::gelu_tanh>},
      {"QuickGelu", quick_gelu},
      {"SimplifiedLayerNormalization", simplified_layer_norm},
      {"SkipLayerNormalization", skip_layer_norm<false>},
      {"SkipSimplifiedLayerNormalization", skip_layer_norm<true>},
      {"EmbedLayerNormalization", embed_layer_norm},
      {"FusedMatMul", fused_matmul},
      {"FusedConv", fused_conv, kActivations},
      {"FusedGemm", fused_gemm, kActivations},
      {"TransposeMatMul", fused_matmul},
      {"ExpandDims", expand_dims},
      {"CDist", distances, "Euclidean distances and their squares."},
  };
  // Exporters wrote these before the standard had them.
  for (const std::string_view name : {"GatherND", "GridSample", "Trilu"})
    table.push_back({name, [](Node& node) { return as_standard(node.op_type(), node); }});
  append(table, microsoft_attention_operators());
  append(table, microsoft_grouped_attention_operators());
  append(table, microsoft_expert_operators());
  append(table, microsoft_quantized_operators());
  append(table, microsoft_recurrent_operators());
  for (Operator& op : table) op.domain = "com.microsoft";
  table.push_back({"SimplifiedLayerNormalization", simplified_layer_norm,
                   "Not in the standard, but ONNX Runtime writes it to this domain."});
  return table;
}

}  // namespace plait::onnx
