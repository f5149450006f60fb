// ONNX Runtime's attention for decoders, with its cache and its rotary embeddings.
#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/microsoft.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

using ir::kIndex;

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

/// Input 0 of a rotary embedding, in heads.
Tensor heads_to_rotate(Node& node) {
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
  return x;
}

Results rotary_embedding(Node& node) {
  const Tensor x = heads_to_rotate(node);
  Tensor positions = node.input(1, Elements::Integer);
  if (positions.rank() < 2) positions = counting_from(ops::reshape(positions, {1}), x.dim(2));
  const Tensor y = rotated(node, x, positions, 2, node.flag("interleaved"));
  return node.input(0).rank() == 3 ? ops::merge_heads(y) : y;
}

/// A token has a position in time, height and width, and each pair is turned by one of those.
Results multimodal_rotary_embedding(Node& node) {
  const Tensor x = heads_to_rotate(node);
  const Tensor positions = node.input(1, Elements::Integer);
  ops::require_shape(positions, {3, x.dim(0), x.dim(2)}, "`position_ids`");
  const Ints given = node.integers("mrope_section");
  if (given.size() != 3)
    fail<ModelError>("`mrope_section` has {} entries, and must have 3", given.size());
  const Shape sections = ops::valid_shape(node.context(), {given.begin(), given.end()});
  const Expr pairs = ops::require_equal(node.context(), node.input(2).dim(1),
                                        sections[0] + sections[1] + sections[2],
                                        "`mrope_section` must add up to the cosines' width");
  const bool take_turns = node.flag("mrope_layout");
  const auto angles = [&](size_t table) {
    ops::require_shape(node.input(table), node.input(2).shape(), "the sines");
    const Tensor all = ops::take(node.input(table), positions, 0);
    return ops::compute(node.context(), {x.dim(0), x.dim(2), pairs}, [&](const Exprs& i) {
      const Expr pair = i[2];
      const auto is_of = [&](int axis) {
        if (take_turns) return eq(pair % 3, axis) & (pair / 3 < sections[axis]);
        return pair >= (axis == 1 ? sections[0] : sections[0] + sections[1]);
      };
      const auto by = [&](int axis) { return all(ops::joined({axis}, i)); };
      return select(is_of(2), by(2), select(is_of(1), by(1), by(0)));
    });
  };
  const Tensor cosines = angles(2);
  const Tensor y = ops::rotary_embedding(x, cosines, angles(3), node.flag("interleaved"));
  return node.input(0).rank() == 3 ? ops::merge_heads(y) : y;
}

// GroupQueryAttention. Each sample of a batch has cached its own number of tokens.

/// Each is [batch, heads, length, head size].
struct Heads {
  Tensor q, k, v;
};

void refuse_unsupported_options(Node& node) {
  for (const auto* name : {"qk_output", "kv_cache_bit_width"}) {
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
  const int64_t heads = positive_integer(node, "num_heads");
  const int64_t shared = positive_integer(node, "kv_num_heads");
  const Tensor x = node.input(0, Elements::Float);
  if (!node.has_input(1) && !node.has_input(2)) {
    const Tensors parts =
        ops::split(ops::split_heads(x, heads + 2 * shared), {heads, shared, shared}, 1);
    return {parts[0], parts[1], parts[2]};
  }
  const Heads in{ops::split_heads(x, heads), ops::split_heads(node.input(1), shared),
                 ops::split_heads(node.input(2), shared)};
  const Expr length = in.k.dim(2) == Expr(0) ? in.k.dim(2) : in.q.dim(2);
  for (const Tensor kv : {in.k, in.v}) {
    ops::require_shape(kv, {in.q.dim(0), shared, length, in.q.dim(3)},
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

/// Each sample's own past, then what is new, then zeros; or if the result is written over `kept`,
/// whatever that held. There may be no cache.
Tensor appended(Tensor cache, Tensor fresh, Tensor past, Expr capacity, Tensor kept = {}) {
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
  return ir::scatter(earlier, rows, values, simplify(fresh.dim(3)), std::nullopt, kept);
}

/// What attention reads, and what the node hands on. Only a window's rows begin after position 0.
struct Caches {
  Tensors read, present;
  Lengths lengths;  ///< Counted in the rows that are read.
};

Caches whole_caches(Node& node, const Heads& in, const Lengths& lengths, Expr longest,
                    Expr cached) {
  Caches caches{.lengths = lengths};
  for (const auto& [position, fresh] : {std::pair(3, in.k), {4, in.v}}) {
    const Tensor cache = node.optional_input(position);
    // Only the caller may waive the zeros, and not a loop that updates its state in place.
    const Tensor kept = node.context().current_scope() == 0 ? cache : Tensor();
    caches.present.push_back(appended(cache, fresh, lengths.past, max(longest, cached), kept));
    caches.read.push_back(ops::narrow(caches.present.back(), 2, 0, longest));
  }
  return caches;
}

/// A layer with no new keys reads another layer's caches, which hold the new tokens already.
Caches borrowed_caches(Node& node, const Lengths& lengths, Expr longest, Expr cached) {
  node.context().require(longest <= cached,
                         "with no new keys, the past must hold `total_sequence_length` tokens");
  const Tensors caches{node.input(3), node.input(4)};
  return {mapped(caches, [&](Tensor x) { return ops::narrow(x, 2, 0, longest); }), caches, lengths};
}

/// A window's cache holds the latest tokens, in order from its first row. When it is full, all the
/// rows that the next token cannot see go at once.
Caches windowed_caches(Node& node, const Heads& in, const Lengths& lengths, Expr longest) {
  refuse_input(node, 10, "attention_bias");
  const Expr window = positive_integer(node, "local_window_size");
  const Expr capacity = node.input(3).dim(2);
  node.context().require(window <= capacity,
                         "a window's cache must have at least `local_window_size` rows");
  const auto evicted = [&](Expr tokens) {
    const Expr step = max(capacity - window + 1, 1);
    return ceil_div(max(cast(kIndex, tokens) - capacity, 0), step) * step;
  };
  const Tensor first = ops::map(lengths.past, evicted);
  const Tensor next_first = ops::map(lengths.total, evicted);
  const auto rows_of = [&](Tensor x) { return ops::map(x, first, std::minus<>()); };
  Caches caches{.lengths = {rows_of(lengths.total), rows_of(lengths.past)}};
  const Tensor shift = rows_of(next_first);
  for (const auto& [position, fresh] : {std::pair(3, in.k), {4, in.v}}) {
    const Tensor cache = node.input(position);
    const Tensor all =
        appended(cache, fresh, caches.lengths.past, min(longest, capacity + fresh.dim(2)));
    caches.read.push_back(all);
    caches.present.push_back(ops::compute(node.context(), cache.shape(), [&](const Exprs& i) {
      const Expr row = i[2] + cast(kIndex, shift({i[0]}));
      const Expr is_held = row < cast(kIndex, caches.lengths.total({i[0]}));
      return read(all, ops::replaced(i, 2, row), is_held, ir::literal(all.dtype(), 0));
    }));
  }
  return caches;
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
  ops::AttentionOptions options{.scale = attention_scale(node),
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
  const bool is_windowed = node.flag("sliding_window_cache");
  const bool is_borrowed = in.k.dim(2) == Expr(0) && added != Expr(0);
  if (is_borrowed) refuse_attribute(node, "sliding_window_cache");
  const Lengths lengths = lengths_of(node, in.q, longest, is_windowed ? longest : cached);
  check_attention_bias(node.optional_input(10), in.q, longest);

  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Tensor positions = token_positions(node, lengths.past, added, longest);
    in.q = rotated(node, in.q, positions, 7, interleaved);
    if (!is_borrowed) in.k = rotated(node, in.k, positions, 7, interleaved);
  } else {
    for (const size_t unused : {7, 8, 9}) node.optional_input(unused);
  }
  const Caches caches = is_borrowed   ? borrowed_caches(node, lengths, longest, cached)
                        : is_windowed ? windowed_caches(node, in, lengths, longest)
                                      : whole_caches(node, in, lengths, longest, cached);
  const auto stages = ops::attention(in.q, caches.read[0], caches.read[1],
                                     grouped_options(node, caches.lengths, added));
  return Tensors{ops::merge_heads(with_sinks(node, stages)), caches.present[0], caches.present[1]};
}

}  // namespace

Operators microsoft_grouped_attention_operators() {
  return {
      {"GroupQueryAttention", group_query_attention,
       "No quantized cache, `query_seqlens`, normalising of queries and keys, or `qk_output`. Rows "
       "of `present` beyond a sample's tokens are zeros, unless it is written over `past`."},
      {"RotaryEmbedding", rotary_embedding, "No `is_packed_batching` or `scale`."},
      {"MRotaryEmbedding", multimodal_rotary_embedding, "No `is_packed_batching` or `scale`."},
  };
}

}  // namespace plait::onnx
