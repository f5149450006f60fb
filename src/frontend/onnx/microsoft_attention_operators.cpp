// ONNX Runtime's attention operators. They differ in how the queries, keys, values, masks and
// caches arrive; each ends in ops::attention.
#include "base/error.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "frontend/onnx/quantized_inputs.hpp"
#include "ir/traverse.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

/// Each is [batch, heads, length, head size].
struct Heads {
  Tensor q, k, v;
};

/// A mask of [batch, 1] or [1, 1] treats all of a sample's keys alike, which is as good as none.
Tensor for_every_key(Tensor mask, Expr batch, Expr keys) {
  if (simplify(mask.dim(1)) == keys) return mask;
  const Expr is_idle = eq(mask.dim(1), 1);
  mask.context().require(
      (eq(mask.dim(0), batch) & eq(mask.dim(1), keys)) |
          (is_idle & (eq(mask.dim(0), batch) | eq(mask.dim(0), 1))),
      fmt::format("the mask {} must have a row for each sample, and a column for each key",
                  ops::describe(mask)));
  return ops::compute(mask.context(), {batch, keys}, [&](const Exprs& i) {
    return read(mask, i, !is_idle, ir::literal(mask.dtype(), 1));
  });
}

/// Which keys a mask keeps, as [batch, 1, queries or 1, keys]. A vector holds where each sample's
/// keys end, and then perhaps where they begin.
Tensor kept_keys(Tensor mask, Expr batch, Expr queries, Expr keys) {
  ops::require_type(mask, Elements::Integer, "the mask");
  if (mask.rank() > 3) {
    fail<UnsupportedError>("the mask is {}, and ranks 1 to 3 are supported", ops::describe(mask));
  }
  if (mask.rank() == 2) mask = for_every_key(mask, batch, keys);
  if (mask.rank() != 1) {
    const Shape shape = mask.rank() == 3 ? Shape{batch, queries, keys} : Shape{batch, keys};
    ops::require_shape(mask, shape, "the mask");
    const Tensor kept = ops::map(mask, [](Expr e) { return e > 0; });
    return ops::expand_dims(kept, ops::axis_range(1, 5 - mask.rank()));
  }
  const Expr count = simplify(mask.dim(0));
  batch = simplify(batch);
  if (count == 3 * batch + 2) {
    fail<UnsupportedError>("a mask of 3 * batch + 2 lengths and offsets is not supported");
  }
  mask.context().require(
      eq(count, batch) | eq(count, 2 * batch),
      fmt::format("the mask {} must have one or two entries for each sample", ops::describe(mask)));
  return ops::compute(mask.context(), {batch, 1, 1, keys}, [&](const Exprs& i) {
    const Expr key = cast(mask.dtype(), i[3]);
    const Expr begin = read(mask, {batch + i[0]}, batch < count, ops::same_type(key, 0));
    return (begin <= key) & (key < mask({i[0]}));
  });
}

/// The keys and values begin with `past` older ones. The mask and the bias may be undefined.
ops::Attention masked_attention(Node& node, const Heads& in, Expr past, Tensor mask, Tensor bias) {
  const Expr queries = simplify(in.q.dim(2));
  const Expr keys = simplify(in.k.dim(2));
  ops::AttentionOptions options{.scale = attention_scale(node), .mask = bias, .past = past};
  check_attention_bias(bias, in.q, keys);
  // A masked key is penalised rather than hidden, so a sample that has no others still sees it.
  const Expr penalty = ir::literal(in.q.dtype(), node.real("mask_filter_value", -10000));
  if (mask.defined()) {
    const Tensor penalties = ops::map(kept_keys(mask, in.q.dim(0), queries, keys), [&](Expr kept) {
      return select(kept, ops::same_type(penalty, 0), penalty);
    });
    options.mask = bias.defined() ? ops::map(penalties, bias, std::plus<>()) : penalties;
  }
  if (node.flag("unidirectional")) {
    options.look_ahead = 0;
    // A lone query sees every key, even if more than one is new.
    if (simplify(keys - past - queries) != Expr(0)) options.past = select(queries > 1, past, keys);
  }
  return ops::attention(in.q, in.k, in.v, options);
}

/// `projected` is [batch, length, queries, keys and values side by side]. The past and the present
/// are a stack of keys and values.
Results self_attention(Node& node, Tensor projected, Tensor mask, Tensor past, Tensor bias) {
  for (const auto* name : {"do_rotary", "past_present_share_buffer"}) refuse_attribute(node, name);
  ops::require_rank(projected, 3, "the projected input");
  const Ints given = node.integers("qkv_hidden_sizes", Ints());
  Shape sizes = ops::valid_shape(node.context(), {given.begin(), given.end()});
  if (sizes.empty()) {
    sizes.assign(3, ops::divide_evenly(node.context(), projected.dim(2), 3, "the weights' width"));
  } else if (sizes.size() != 3) {
    fail<ModelError>("`qkv_hidden_sizes` has {} entries, and must have 3", sizes.size());
  }
  const Tensors parts = ops::split(projected, sizes, 2);
  const auto heads = [&](int n) {
    return ops::split_heads(parts[n], positive_integer(node, "num_heads"));
  };
  Heads in{heads(0), heads(1), heads(2)};
  if (past.defined()) {
    ops::require_rank(past, 5, "the past");
    ops::require_shape(past, ops::replaced(past.shape(), 0, 2), "the past");
    in.k = ops::concatenate({ops::pick(past, 0, 0), in.k}, 2);
    in.v = ops::concatenate({ops::pick(past, 0, 1), in.v}, 2);
  }
  const Expr past_length = past.defined() ? past.dim(3) : 0;
  const Tensor y = ops::merge_heads(masked_attention(node, in, past_length, mask, bias).result);
  if (!node.wants_output(1)) return y;
  return Tensors{y, ops::stack({in.k, in.v}, 0)};
}

Results attention(Node& node) {
  refuse_input(node, 6, "past_sequence_length");
  node.ignore({"rotary_embedding_dim"});
  const Tensor x = node.input(0, Elements::Float);
  const Tensor projected = with_bias(node, 2, ops::matmul(x, node.input(1)));
  return self_attention(node, projected, node.optional_input(3), node.optional_input(4),
                        node.optional_input(5));
}

Results quantized_attention(Node& node) {
  const ops::Quantized x = quantized_input(node, {0, 3, 6});
  const ops::Quantized weights = quantized_input(node, {1, 4, 7}, ops::per_column);
  const DType dtype = node.input(2, Elements::Float).dtype();
  const Tensor product = ops::astype(ops::dequantize(ops::matmul(x, weights)), dtype);
  return self_attention(node, with_bias(node, 2, product), node.optional_input(5),
                        node.optional_input(8), {});
}

/// Input `position` of MultiHeadAttention, if it is [batch, length, heads, count, head size].
Tensor interleaved_heads(Node& node, size_t position, int count) {
  const Tensor x = node.input(position);
  const std::string role = fmt::format("with no input {}, input {}", position + 1, position);
  ops::require_rank(x, 5, role);
  ops::require_shape(x, {x.dim(0), x.dim(1), positive_integer(node, "num_heads"), count, x.dim(4)},
                     role);
  return ops::transpose(x, {3, 0, 2, 1, 4});
}

Heads separate_heads(Node& node) {
  if (!node.has_input(1)) {
    const Tensor qkv = interleaved_heads(node, 0, 3);
    return {ops::pick(qkv, 0, 0), ops::pick(qkv, 0, 1), ops::pick(qkv, 0, 2)};
  }
  const int64_t count = positive_integer(node, "num_heads");
  const Tensor q = ops::split_heads(node.input(0), count);
  if (!node.has_input(2)) {
    const Tensor kv = interleaved_heads(node, 1, 2);
    return {q, ops::pick(kv, 0, 0), ops::pick(kv, 0, 1)};
  }
  if (node.input(1).rank() != 4) {
    return {q, ops::split_heads(node.input(1), count), ops::split_heads(node.input(2), count)};
  }
  ops::require_rank(node.input(2), 4, "like the keys, the values");
  return {q, node.input(1), node.input(2)};
}

Results multi_head_attention(Node& node) {
  refuse_input(node, 8, "past_sequence_length");
  refuse_input(node, 9, "cache_indirection");
  if (node.wants_output(3)) fail<UnsupportedError>("the output `qk` is not supported");
  Heads in = separate_heads(node);
  if (node.has_input(3)) {
    const auto width = [](Tensor x) { return x.dim(1) * x.dim(3); };
    ops::require_rank(node.input(3), 1, "the bias");
    const Tensors biases = ops::split(node.input(3), {width(in.q), width(in.k), width(in.v)}, 0);
    const auto biased = [&](Tensor x, int n) {
      return ops::map(x, ops::reshape(biases[n], {x.dim(1), 1, x.dim(3)}), std::plus<>());
    };
    // Keys and values that arrive in heads come from a cache, and have had their bias.
    const bool is_cached = node.has_input(1) && node.input(1).rank() == 4;
    in = {biased(in.q, 0), is_cached ? in.k : biased(in.k, 1), is_cached ? in.v : biased(in.v, 2)};
  }
  Expr past = 0;
  if (node.has_input(6) || node.has_input(7)) {
    ops::require_rank(node.input(6), 4, "the past keys");
    past = node.input(6).dim(2);
    in.k = ops::concatenate({node.input(6), in.k}, 2);
    in.v = ops::concatenate({node.input(7), in.v}, 2);
  }
  const Tensor y =
      masked_attention(node, in, past, node.optional_input(4), node.optional_input(5)).result;
  return Tensors{ops::merge_heads(y), in.k, in.v};
}

}  // namespace

Expr attention_scale(Node& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? Expr() : Expr(scale);
}

void check_attention_bias(Tensor bias, Tensor q, Expr keys) {
  if (!bias.defined()) return;
  ops::require_same_type({q, bias});
  ops::require_rank(bias, 4, "the attention bias");
  ops::require_shape(bias, {bias.dim(0), bias.dim(1), q.dim(2), keys}, "the attention bias");
}

Operators microsoft_attention_operators() {
  constexpr std::string_view kSelfAttention =
      "No `do_rotary`, shared cache buffer, or mask of rank 4 or of 3 * batch + 2 entries.";
  return {
      {"Attention", attention, kSelfAttention},
      {"QAttention", quantized_attention, kSelfAttention},
      {"MultiHeadAttention", multi_head_attention,
       "No shared cache buffer, `cache_indirection`, `qk` output, or mask of 3 * batch + 2 "
       "entries."},
  };
}

}  // namespace plait::onnx
