// ONNX Runtime's attention operators. They differ in how the queries, keys, values, masks and
// caches arrive; each ends in ops::attention.
#include "base/error.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "frontend/onnx/quantized_inputs.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

using ir::kIndex;

/// Each is [batch, heads, length, head size].
struct Heads {
  Tensor q, k, v;
};

int64_t head_count(Node& node, std::string_view name) {
  const int64_t count = node.integer(name);
  if (count >= 1 && count <= INT32_MAX) return count;
  fail<ModelError>("`{}` is {}, and must be from 1 to 2^31 - 1", name, count);
}

/// A scale of 0 asks for the usual one.
Expr scale_of(Node& node) {
  const double scale = node.real("scale", 0);
  return scale == 0 ? Expr() : Expr(scale);
}

/// A bias on the scores, if there is one, may be shared by samples or heads, but covers every key.
void check_bias(Tensor bias, Tensor q, Expr keys) {
  if (!bias.defined()) return;
  ops::require_same_type({q, bias});
  ops::require_rank(bias, 4, "the attention bias");
  ops::require_shape(bias, {bias.dim(0), bias.dim(1), q.dim(2), keys}, "the attention bias");
}

// Attention, QAttention and MultiHeadAttention.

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
  ops::AttentionOptions options{.scale = scale_of(node), .mask = bias, .past = past};
  check_bias(bias, in.q, keys);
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
    return ops::split_heads(parts[n], head_count(node, "num_heads"));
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
  ops::require_shape(x, {x.dim(0), x.dim(1), head_count(node, "num_heads"), count, x.dim(4)}, role);
  return ops::transpose(x, {3, 0, 2, 1, 4});
}

Heads separate_heads(Node& node) {
  if (!node.has_input(1)) {
    const Tensor qkv = interleaved_heads(node, 0, 3);
    return {ops::pick(qkv, 0, 0), ops::pick(qkv, 0, 1), ops::pick(qkv, 0, 2)};
  }
  const int64_t count = head_count(node, "num_heads");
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

// Rotary embeddings.

/// Rotates heads by the rows of two tables: the input `cosines`, and the next.
Tensor rotated(Node& node, Tensor x, Tensor positions, size_t cosines, bool interleaved) {
  const auto rows = [&](size_t position) {
    ops::require_rank(node.input(position), 2, "each table of cosines or sines");
    return ops::take(node.input(position), positions, 0);
  };
  const Tensors angles{rows(cosines), rows(cosines + 1)};
  return ops::rotary_embedding(x, angles[0], angles[1], interleaved);
}

/// [batch, length] positions that count up from one for each sample.
Tensor counting_from(Tensor firsts, Expr length) {
  return ops::compute(firsts.context(), {firsts.dim(0), length}, [&](const Exprs& i) {
    return cast(DType::I64, firsts({i[0]})) + cast(DType::I64, i[1]);
  });
}

Results rotary_embedding(Node& node) {
  refuse_attribute(node, "is_packed_batching");
  if (const double scale = node.real("scale", 1); scale != 1) {
    fail<UnsupportedError>("the attribute `scale` is {}, and only 1 is supported", scale);
  }
  Tensor x = node.input(0);
  ops::require_rank(node.input(2), 2, "the cosines");
  const Expr turned = 2 * node.input(2).dim(1);
  const int64_t heads = node.integer("num_heads", 0);
  if (x.rank() != 4) {
    ops::require_rank(x, 3);
    const Expr count =
        heads != 0 ? heads
                   : ops::divide_evenly(node.context(), x.dim(2), turned, "the hidden size");
    if (!count.is_literal()) {
      fail<UnsupportedError>(
          "without `num_heads`, the hidden size and the tables' width must be fixed");
    }
    x = ops::split_heads(x, count.bits());
  }
  if (const int64_t size = node.integer("rotary_embedding_dim", 0); size != 0) {
    ops::require_equal(
        node.context(), turned, size,
        fmt::format("the cosines {} must be half of `rotary_embedding_dim`, {}, wide",
                    ops::describe(node.input(2)), size));
  }
  Tensor positions = node.input(1, Elements::Integer);
  if (positions.rank() < 2) positions = counting_from(ops::reshape(positions, {1}), x.dim(2));
  const Tensor y = rotated(node, x, positions, 2, node.flag("interleaved"));
  return node.input(0).rank() == 3 ? ops::merge_heads(y) : y;
}

// GroupQueryAttention. Each sample of a batch has cached its own number of tokens.

void refuse_unsupported_options(Node& node) {
  for (const auto* name : {"sliding_window_cache", "qk_output", "kv_cache_bit_width"}) {
    refuse_attribute(node, name);
  }
  for (const auto* name : {"k_quant_type", "v_quant_type"}) {
    node.choice<bool>(name, {{"NONE", false}});
  }
  refuse_input(node, 12, "k_scale");
  refuse_input(node, 13, "v_scale");
  refuse_input(node, 14, "q_norm_weight");
  refuse_input(node, 15, "k_norm_weight");
  refuse_input(node, 16, "query_seqlens");
  node.ignore({"qk_norm_epsilon", "q_norm_epsilon", "k_norm_epsilon"});
}

Heads grouped_heads(Node& node) {
  const int64_t heads = head_count(node, "num_heads");
  const int64_t shared = head_count(node, "kv_num_heads");
  const Tensor x = node.input(0, Elements::Float);
  if (!node.has_input(1) && !node.has_input(2)) {
    const Tensors parts =
        ops::split(ops::split_heads(x, heads + 2 * shared), {heads, shared, shared}, 1);
    return {parts[0], parts[1], parts[2]};
  }
  const Heads in{ops::split_heads(x, heads), ops::split_heads(node.input(1), shared),
                 ops::split_heads(node.input(2), shared)};
  for (const Tensor kv : {in.k, in.v}) {
    ops::require_shape(kv, ops::replaced(in.q.shape(), 1, shared),
                       "in heads, each of keys and values");
  }
  return in;
}

/// For each sample, how many tokens it has with the new ones, and how many before them.
struct Lengths {
  Tensor total, past;
};

Lengths lengths_of(Node& node, Tensor q, Expr longest, Expr cached) {
  ir::Context& context = node.context();
  const Tensor lasts = ops::reshape(node.input(5, Elements::Integer), {q.dim(0)});
  const Expr added = simplify(q.dim(2));
  context.require(added <= longest, "`total_sequence_length` must count the new tokens too");
  const int too_long = context.add_check(
      "`seqlens_k` holds {found}, and must be from 0 to below `total_sequence_length`, {limit}");
  const int not_cached = context.add_check(
      "`seqlens_k` implies {found} earlier tokens, and the cache allows only fewer than {limit}");
  const Tensor total = ops::map(
      lasts, [&](Expr last) { return checked(cast(kIndex, last), longest, too_long) + 1; });
  // A first prompt that is padded on the right has fewer tokens than the input has rows.
  const Tensor past = ops::map(total, [&](Expr count) {
    return checked(max(cast(kIndex, count) - added, 0), cached + 1, not_cached);
  });
  return {total, past};
}

/// Each sample's own past, then what is new, then zeros; or if the result is written over the
/// cache, whatever that held. There may be no cache.
Tensor appended(Tensor cache, Tensor fresh, Tensor past, Expr capacity) {
  ir::Context& context = fresh.context();
  const Shape shape = ops::replaced(fresh.shape(), 2, capacity);
  const Expr zero = ir::literal(fresh.dtype(), 0);
  const auto first_new = [&](const Exprs& i) { return cast(kIndex, past({i[0]})); };
  if (!cache.defined()) {
    return ops::compute(context, shape, [&](const Exprs& i) {
      const Expr row = i[2] - first_new(i);
      return read(fresh, ops::replaced(i, 2, row), (0 <= row) & (row < fresh.dim(2)), zero);
    });
  }
  ops::require_same_type({cache, fresh});
  ops::require_rank(cache, 4, "each cache");
  ops::require_shape(cache, ops::replaced(fresh.shape(), 2, cache.dim(2)), "each cache");
  const Tensor earlier = ops::compute(context, shape, [&](const Exprs& i) {
    return read(cache, i, i[2] < min(first_new(i), cache.dim(2)), zero);
  });
  // Token by token, as they arrive.
  const Tensor values = ops::transpose(fresh, {0, 2, 1, 3});
  const Tensor rows = ops::compute(context, ops::take(values.shape(), 3), [&](const Exprs& i) {
    return ir::flatten({i[0], i[2], first_new(i) + i[1]}, ops::take(shape, 3));
  });
  // Only the caller may waive the zeros, and not a loop that updates its state in place.
  const Tensor kept = context.current_scope() == 0 ? cache : Tensor();
  return ir::scatter(earlier, rows, values, simplify(fresh.dim(3)), std::nullopt, kept);
}

/// The positions of the new tokens. A first prompt uses only the first of those that are given.
Tensor token_positions(Node& node, Tensor past, Expr added, Expr longest) {
  if (!node.has_input(9)) return counting_from(past, added);
  const Tensor given = ops::astype(node.input(9, Elements::Integer), DType::I64);
  ops::require_shape(given, {past.dim(0), added}, "`position_ids`");
  return ops::compute(node.context(), given.shape(), [&](const Exprs& i) {
    return select(eq(added, longest), given({0, 0}) + cast(DType::I64, i[1]), given(i));
  });
}

ops::AttentionOptions grouped_options(Node& node, const Lengths& lengths, Expr added) {
  ops::AttentionOptions options{.scale = scale_of(node),
                                .softcap = std::max(node.real("softcap", 0), 0.0),
                                .mask = node.optional_input(10),
                                .key_counts = lengths.total};
  const bool is_causal = node.flag("causal", true);
  const int64_t window = node.integer("local_window_size", -1);
  if (window != -1 && (window < 1 || !is_causal)) {
    fail<ModelError>("`local_window_size` is {}, and must be -1 or, if causal, 1 or more", window);
  }
  if (!is_causal) return options;
  // Counting a prompt's padding as keys keeps each query at its own position.
  options.key_counts = ops::map(lengths.past, [&](Expr e) { return e + ops::same_type(e, added); });
  options.look_ahead = 0;
  if (window != -1) options.look_back = window - 1;
  return options;
}

/// A sink is one more score in a head's softmax, which has no value.
Tensor with_sinks(Node& node, const ops::Attention& stages) {
  const bool is_smooth = node.integer("smooth_softmax", 0) == 1;
  if (!is_smooth && !node.has_input(11)) return stages.result;
  Tensor odds = ops::logsumexp(stages.masked, {3});
  if (node.has_input(11)) {
    odds = ops::map(odds, ops::per_channel(node.input(11), odds, "`head_sink`"), std::minus<>());
  }
  return ops::map(stages.result, ops::map(odds, ops::sigmoid), std::multiplies<>());
}

Results group_query_attention(Node& node) {
  refuse_unsupported_options(node);
  Heads in = grouped_heads(node);
  const Expr added = in.q.dim(2);
  const Expr longest = node.count(6, "`total_sequence_length`");
  Expr cached = 0;
  if (node.has_input(3) || node.has_input(4)) {
    ops::require_rank(node.input(3), 4, "the past keys");
    ops::require_shape(node.input(4), node.input(3).shape(), "the past values");
    cached = node.input(3).dim(2);
  }
  const Lengths lengths = lengths_of(node, in.q, longest, cached);
  check_bias(node.optional_input(10), in.q, longest);

  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Tensor positions = token_positions(node, lengths.past, added, longest);
    in.q = rotated(node, in.q, positions, 7, interleaved);
    in.k = rotated(node, in.k, positions, 7, interleaved);
  } else {
    for (const size_t unused : {7, 8, 9}) node.optional_input(unused);
  }
  in.k = appended(node.optional_input(3), in.k, lengths.past, max(longest, cached));
  in.v = appended(node.optional_input(4), in.v, lengths.past, max(longest, cached));
  const auto in_use = [&](Tensor x) { return ops::narrow(x, 2, 0, longest); };
  const auto stages =
      ops::attention(in.q, in_use(in.k), in_use(in.v), grouped_options(node, lengths, added));
  return Tensors{ops::merge_heads(with_sinks(node, stages)), in.k, in.v};
}

}  // namespace

Operators microsoft_attention_operators() {
  constexpr std::string_view kSelfAttention =
      "No `do_rotary`, shared cache buffer, or mask of rank 4 or of 3 * batch + 2 entries.";
  return {
      {"Attention", attention, kSelfAttention},
      {"QAttention", quantized_attention, kSelfAttention},
      {"MultiHeadAttention", multi_head_attention,
       "No shared cache buffer, `cache_indirection`, `qk` output, or mask of 3 * batch + 2 "
       "entries."},
      {"GroupQueryAttention", group_query_attention,
       "No quantized or windowed cache, `query_seqlens`, normalising of queries and keys, or "
       "`qk_output`. Rows of `present` beyond a sample's tokens are zeros, unless it is written "
       "over `past`."},
      {"RotaryEmbedding", rotary_embedding, "No `is_packed_batching` or `scale`."},
  };
}

}  // namespace plait::onnx
