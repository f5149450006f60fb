// Attention and rotary position embeddings.
#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ops/resample.hpp"

namespace plait::onnx {
namespace {

/// An input as [batch, heads, length, head size]. An attribute counts the heads of one of rank 3.
Tensor in_heads(Node& node, size_t position, std::string_view attribute) {
  const Tensor x = node.input(position);
  if (x.rank() == 3) return ops::split_heads(x, node.integer(attribute));
  if (x.rank() != 4) {
    fail<ModelError>("input {} must have rank 3 or 4, but is {}", position, ops::describe(x));
  }
  node.ignore({attribute});
  return x;
}

ops::AttentionOptions attention_options(Node& node) {
  const auto window_size = [&](std::string_view name) {
    const int64_t size = node.integer(name, -1);
    if (size < -1) fail<ModelError>("`{}` is {}, and must be -1 or more", name, size);
    return size;
  };
  ops::AttentionOptions options{
      .scale = node.has("scale") ? Expr(node.real("scale")) : Expr(),
      .softcap = node.real("softcap", 0),
      .mask = node.optional_input(3),
      .key_counts = node.optional_input(6),
      .look_back = window_size("left_window_size"),
      .look_ahead = window_size("right_window_size"),
  };
  if (node.flag("is_causal")) options.look_ahead = 0;
  if (node.has("softmax_precision")) {
    options.widen_softmax = dtype_of(node.integer("softmax_precision")) == DType::F64;
  }
  return options;
}

Results attention(Node& node) {
  const Tensor q = in_heads(node, 0, "q_num_heads");
  Tensor k = in_heads(node, 1, "kv_num_heads");
  Tensor v = in_heads(node, 2, "kv_num_heads");
  ops::AttentionOptions options = attention_options(node);
  if (node.has_input(4) || node.has_input(5)) {
    if (node.has_input(6)) fail<ModelError>("it takes a past or counts of keys, but not both");
    k = ops::concatenate({node.input(4), k}, 2);
    v = ops::concatenate({node.input(5), v}, 2);
    options.past = node.input(4).dim(2);
  }
  const ops::Attention stages = ops::attention(q, k, v, options);
  const Tensors shown{stages.scores, stages.capped, stages.masked, stages.weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode > 3) {
    fail<ModelError>("`qk_matmul_output_mode` is {}, and must be from 0 to 3", mode);
  }
  const Tensor y = node.input(0).rank() == 3 ? ops::merge_heads(stages.result) : stages.result;
  return Tensors{y, k, v, shown[mode]};
}

/// `x`, as changed by the graph in an attribute, if there is one.
Tensor modified(Node& node, std::string_view attribute, Tensor x) {
  if (!node.has(attribute)) return x;
  const Data results = node.environment().call_graph(node.graph(attribute), {Datum(x)});
  if (results.size() != 1) {
    fail<ModelError>("`{}` must have one output, but has {}", attribute, results.size());
  }
  const std::string role = fmt::format("the output of `{}`", attribute);
  const Tensor y = results[0].as_tensor(role);
  ops::require_same_type({x, y});
  ops::require_shape(y, x.shape(), role);
  return y;
}

Results flex_attention(Node& node) {
  const Tensors given{node.input(0, Elements::Float), node.input(1), node.input(2)};
  ops::require_same_type(given);
  const DType wide = ops::real_type_for(given[0].dtype());
  const Tensors in = mapped(given, [&](Tensor x) { return ops::astype(x, wide); });
  const DType precision =
      node.has("softmax_precision") ? dtype_of(node.integer("softmax_precision")) : wide;
  ops::AttentionOptions options;
  if (node.has("scale")) options.scale = node.real("scale");
  const ops::Attention plain = ops::attention(in[0], in[1], in[2], options);
  const Tensor scores = modified(node, "score_mod", ops::astype(plain.scores, precision));
  const Tensor weights = ops::astype(modified(node, "prob_mod", ops::softmax(scores, {3})), wide);
  const Tensor v = in[2];
  const Expr sharing =
      ops::divide_evenly(node.context(), in[0].dim(1), v.dim(1), "the query heads");
  const Tensor y = ops::compute(node.context(), plain.result.shape(), [&](const Exprs& i) {
    return sum(node.context(), {ops::shape_of(v)[2]}, [&](const Exprs& j) {
      return weights(ops::replaced(i, 3, j[0])) * v({i[0], i[1] / sharing, j[0], i[3]});
    });
  });
  return ops::astype(y, given[0].dtype());
}

Results rotary_embedding(Node& node) {
  const Tensor x = in_heads(node, 0, "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Expr pairs =
      ops::divide_evenly(node.context(), given == 0 ? x.dim(3) : given, 2, "the rotated size");
  const auto table = [&](size_t position) {
    const Tensor cache = node.input(position);
    ops::require_rank(cache, node.has_input(3) ? 2 : 3, "each cache");
    ops::require_shape(cache, ops::replaced(cache.shape(), cache.rank() - 1, pairs), "each cache");
    return node.has_input(3) ? ops::take(cache, node.input(3), 0) : cache;
  };
  const Tensor cosines = table(1);
  const Tensor sines = table(2);
  const Tensor y = ops::rotary_embedding(x, cosines, sines, node.flag("interleaved"));
  return node.input(0).rank() == 3 ? ops::merge_heads(y) : y;
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention},
      {"FlexAttention", flex_attention, {}, "ai.onnx.preview"},
      {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace plait::onnx
