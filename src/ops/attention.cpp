// Scaled dot-product attention and rotary position embeddings, written out in full.
#include <algorithm>

#include "base/error.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

/// The additive form of a mask, as long as the keys.
Tensor mask_bias(Tensor mask, Tensor scores) {
  const Expr hidden = ir::lowest(scores.dtype());
  require_min_rank(mask, 1, "the mask");
  if (mask.dtype() == DType::Bool) {
    mask = map(mask, [&](Expr allows) { return select(allows, same_type(hidden, 0), hidden); });
  }
  mask = astype(mask, scores.dtype());
  const Expr missing = simplify(scores.dim(3) - mask.shape().back());
  mask.context().require(
      missing >= 0, fmt::format("the mask {} must not be longer than the scores {}", describe(mask),
                                describe(scores)));
  const Exprs none(mask.rank(), 0);
  mask = pad(mask, {none, replaced(none, mask.rank() - 1, missing)}, hidden);
  require_broadcasts_to(mask, scores.shape(), "the mask");
  return mask;
}

Expr key_count(Tensor counts, Expr sample) {
  return cast(ir::kIndex, clamp(cast(DType::I64, counts({sample})), 0, ir::kLargestSize));
}

/// The keys from `first` on, if that is defined, that come before all the `ends`.
struct Sight {
  Expr first;
  Exprs ends;
};

/// What a query's position lets it see.
Sight sight_of(const AttentionOptions& options, Expr sample, Expr row, Expr queries) {
  Sight sight;
  Expr query = row + options.past;
  if (options.key_counts.defined()) {
    sight.ends = {key_count(options.key_counts, sample)};
    query = row + sight.ends[0] - queries;
  }
  if (options.look_back >= 0) sight.first = query - std::min(options.look_back, ir::kLargestSize);
  if (options.look_ahead >= 0)
    sight.ends.push_back(query + std::min(options.look_ahead, ir::kLargestSize) + 1);
  return sight;
}

/// Whether each query sees each key; undefined if it always does.
Tensor visibility(const AttentionOptions& options, Tensor scores) {
  if (!options.key_counts.defined() && options.look_back < 0 && options.look_ahead < 0) return {};
  const Tensor counts = options.key_counts;
  const Shape shape{counts.defined() ? scores.dim(0) : 1, 1, scores.dim(2), scores.dim(3)};
  if (counts.defined()) {
    require_type(counts, Elements::Integer, "the key counts");
    require_shape(counts, {shape[0]}, "the key counts");
  }
  return compute(scores.context(), shape, [&](const Exprs& i) {
    const auto [first, ends] = sight_of(options, i[0], i[2], shape[2]);
    Expr sees = first.defined() ? first <= i[3] : ir::boolean(true);
    for (const Expr end : ends) sees = sees & (i[3] < end);
    return sees;
  });
}

/// Whether each query sees no key at all.
Tensor blindness(const AttentionOptions& options, Tensor visible) {
  return compute(visible.context(), replaced(visible.shape(), 3, 1), [&](const Exprs& i) {
    const auto [first, ends] = sight_of(options, i[0], i[2], visible.dim(2));
    Expr last = visible.dim(3) - 1;
    for (const Expr end : ends) last = min(last, end - 1);
    return last < (first.defined() ? max(first, 0) : Expr(0));
  });
}

/// Minus infinity takes the place of what is hidden, so that not even a NaN shows.
Tensor where_visible(Tensor visible, Tensor x) {
  if (!visible.defined()) return x;
  return map({visible, x},
             [&](const Exprs& e) { return select(e[0], e[1], ir::lowest(x.dtype())); });
}

/// Those of a cache may hold anything, and a weight of 0 does not hide a NaN.
Tensor without_unused_rows(Tensor values, Tensor counts) {
  return compute(values.context(), values.shape(), [&](const Exprs& i) {
    return read(values, i, i[2] < key_count(counts, i[0]), 0);
  });
}

}  // namespace

Tensor split_heads(Tensor x, int64_t heads) {
  require_rank(x, 3);
  const Expr size = divide_evenly(x.context(), x.dim(2), heads, "the hidden size");
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, size}), {0, 2, 1, 3});
}

Tensor merge_heads(Tensor x) {
  require_rank(x, 4);
  return reshape(transpose(x, {0, 2, 1, 3}), {x.dim(0), x.dim(2), x.dim(1) * x.dim(3)});
}

Attention attention(Tensor q, Tensor k, Tensor v, const AttentionOptions& options) {
  Context& context = q.context();
  require_type(q, Elements::Float, "the queries");
  require_same_type({q, k, v});
  for (const Tensor x : {q, k, v}) require_rank(x, 4, "each of the queries, keys and values");
  require_shape(k, {q.dim(0), k.dim(1), k.dim(2), q.dim(3)}, "the keys");
  require_shape(v, replaced(k.shape(), 3, v.dim(3)), "the values");
  const Expr sharing = divide_evenly(context, q.dim(1), k.dim(1), "the number of query heads");
  const Expr depth = simplify(q.dim(3));
  const Expr keys = simplify(k.dim(2));

  const Tensor products = compute(context, replaced(q.shape(), 3, keys), [&](const Exprs& i) {
    return sum(context, {depth}, [&](const Exprs& d) {
      return q(replaced(i, 3, d[0])) * k({i[0], i[1] / sharing, i[3], d[0]});
    });
  });
  const Expr scale = options.scale.defined() ? options.scale : 1.0 / sqrt(cast(DType::F64, depth));
  Attention stages;
  stages.scores = map(products, [&](Expr x) { return x * same_type(x, scale); });
  stages.capped = stages.scores;
  if (const double cap = options.softcap; cap != 0) {
    stages.capped = map(stages.scores, [&](Expr x) { return tanh(x / cap) * cap; });
  }
  const Tensor bias = options.mask.defined() ? mask_bias(options.mask, stages.scores) : Tensor();
  const Tensor visible = visibility(options, stages.scores);
  stages.masked = where_visible(
      visible, bias.defined() ? map(stages.capped, bias, std::plus<>()) : stages.capped);
  const DType precision = options.widen_softmax ? DType::F64 : q.dtype();
  stages.weights = astype(softmax(astype(stages.masked, precision), {3}), q.dtype());
  if (options.key_counts.defined()) v = without_unused_rows(v, options.key_counts);
  stages.result = compute(context, replaced(q.shape(), 3, v.dim(3)), [&](const Exprs& i) {
    return sum(context, {keys}, [&](const Exprs& j) {
      return stages.weights(replaced(i, 3, j[0])) * v({i[0], i[1] / sharing, j[0], i[3]});
    });
  });

  // A limit on looking ahead never hides the first key; the other masks may hide them all.
  if (options.mask.defined() || options.key_counts.defined() || options.look_back >= 0) {
    const auto is_hidden = [](Expr top) { return eq(top, ir::lowest(top.dtype())); };
    const Tensor blind = bias.defined()
                             ? map(reduce(where_visible(visible, bias), Op::Max, {-1}), is_hidden)
                             : blindness(options, visible);
    const auto unless_blind = [](const Exprs& e) { return select(e[0], same_type(e[1], 0), e[1]); };
    stages.weights = map({blind, stages.weights}, unless_blind);
    stages.result = map({blind, stages.result}, unless_blind);
  }
  return stages;
}

Tensor rotary_embedding(Tensor x, Tensor cosines, Tensor sines, bool interleaved) {
  require_type(x, Elements::Float);
  require_same_type({x, cosines, sines});
  require_rank(x, 4);
  require_rank(cosines, 3, "the cosines");
  require_shape(sines, cosines.shape(), "the sines");
  const Expr pairs = simplify(cosines.dim(2));
  const Shape angles{x.dim(0), x.dim(2), pairs};
  require_broadcasts_to(cosines, angles, "the cosines");
  const Tensors parts = split(x, {2 * pairs, x.dim(3) - 2 * pairs}, 3);

  // Seen as [..., 2, pairs] or [..., pairs, 2], an element's partner is across the short axis.
  const int side_axis = interleaved ? 4 : 3;
  const Shape shape = joined(take(x.shape(), 3), interleaved ? Shape{pairs, 2} : Shape{2, pairs});
  const Tensor paired = reshape(parts[0], shape);
  const Tensor rotated = compute(x.context(), shape, [&](const Exprs& i) {
    const Exprs angle =
        broadcast_indices(cosines.shape(), angles, {i[0], i[2], i[interleaved ? 3 : 4]});
    const Expr side = i[side_axis];
    const Expr across = paired(replaced(i, side_axis, 1 - side)) * sines(angle);
    return paired(i) * cosines(angle) + select(side < 1, -across, across);
  });
  return concatenate({reshape(rotated, parts[0].shape()), parts[1]}, 3);
}

}  // namespace plait::ops
