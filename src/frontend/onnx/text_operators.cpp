// The one operator on text that also takes tokens as integers. Each n-gram of the input is sought
// in a hash table of the pool, which is made when compiling, and adds 1 to the feature that counts
// it.
#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/operation.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

constexpr int64_t kMostTableEntries = int64_t{1} << 27;

/// For each feature, the n-gram that it counts.
struct Grams {
  Array tokens;   ///< i64[features, longest]
  Array lengths;  ///< i64[features]; 0 where it counts none.
  Array weights;  ///< f32[features]
};

/// The pool holds the 1-grams, then the 2-grams and so on, each group beginning at one of `starts`.
std::vector<std::span<const int64_t>> split_pool(const Ints& pool, const Ints& starts) {
  std::vector<std::span<const int64_t>> grams;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t begin = starts[length - 1];
    const int64_t end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    if (begin < 0 || end < begin || end > std::ssize(pool) || (end - begin) % length != 0) {
      fail<ModelError>(
          "`ngram_counts` must cut the pool of {} into whole {}-grams, but has {} to {}",
          pool.size(), length, begin, end);
    }
    for (int64_t at = begin; at < end; at += length) grams.emplace_back(&pool[at], length);
  }
  return grams;
}

Grams read_grams(Node& node) {
  if (node.has("pool_strings")) fail<UnsupportedError>("a pool of strings is not supported");
  const Ints pool = node.integers("pool_int64s");
  const auto grams = split_pool(pool, node.integers("ngram_counts"));
  const Ints places = node.integers("ngram_indexes");
  const std::vector<float> weights =
      node.has("weights") ? node.reals("weights") : std::vector<float>(grams.size(), 1);
  if (grams.empty() || places.size() != grams.size() || weights.size() != grams.size() ||
      std::ranges::min(places) < 0) {
    fail<ModelError>(
        "the pool has {} n-grams, and needs one or more, each with a weight and an index of at "
        "least 0",
        grams.size());
  }
  const int64_t longest = std::ssize(grams.back());
  if (std::ranges::max(places) >= kMostTableEntries / longest)
    fail<UnsupportedError>("the index {} is too large", std::ranges::max(places));
  const int64_t features = std::ranges::max(places) + 1;

  const int64_t least = node.integer("min_gram_length");
  const int64_t most = node.integer("max_gram_length");
  Grams table{
      {DType::I64, {features, longest}}, {DType::I64, {features}}, {DType::F32, {features}}};
  for (size_t n = 0; n < grams.size(); ++n) {
    if (std::ssize(grams[n]) < least || std::ssize(grams[n]) > most) continue;
    if (std::exchange(table.lengths.elements<int64_t>()[places[n]], std::ssize(grams[n])) != 0)
      fail<UnsupportedError>("two n-grams have the index {}, and each needs its own", places[n]);
    std::ranges::copy(grams[n], &table.tokens.elements<int64_t>()[places[n] * longest]);
    table.weights.elements<float>()[places[n]] = weights[n];
  }
  return table;
}

/// Which of 2^bits buckets an n-gram is in, from its tokens and then zeros.
Expr bucket_of(const Exprs& tokens, int bits) {
  return cast(ir::kIndex, cast(DType::I32, ops::hash_of(tokens) >> (64 - bits)));
}

/// The features that count something, bucket by bucket.
struct Buckets {
  int bits = 0;
  Array starts;    ///< i32[2^bits + 1]
  Array features;  ///< i32[features]
  int64_t fullest = 0;
};

Buckets hash_grams(const Grams& grams) {
  const int64_t count = grams.lengths.count();
  const int64_t longest = grams.tokens.shape()[1];
  const int bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(count)));
  std::vector<std::pair<int64_t, int32_t>> entries;
  for (int32_t feature = 0; feature < count; ++feature) {
    if (grams.lengths.integer_at(feature) == 0) continue;
    const auto gram = grams.tokens.elements<int64_t>().subspan(feature * longest, longest);
    entries.emplace_back(bucket_of({gram.begin(), gram.end()}, bits).bits(), feature);
  }
  std::ranges::sort(entries);
  Buckets buckets{bits, {DType::I32, {(int64_t{1} << bits) + 1}}, {DType::I32, {count}}};
  const std::span starts = buckets.starts.elements<int32_t>();
  for (size_t n = 0; n < entries.size(); ++n) {
    buckets.features.elements<int32_t>()[n] = entries[n].second;
    buckets.fullest = std::max<int64_t>(buckets.fullest, ++starts[entries[n].first + 1]);
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return buckets;
}

/// The feature that counts each n-gram of the rows of `x`, or -1, as [rows, lengths, skips,
/// starts].
Tensor features_in(Tensor x, const Grams& grams, int64_t skips) {
  ir::Context& context = x.context();
  const Buckets buckets = hash_grams(grams);
  const Tensor tokens = ir::constant(context, grams.tokens);
  const Tensor lengths = ir::constant(context, grams.lengths);
  const Tensor starts = ir::constant(context, buckets.starts);
  const Tensor features = ir::constant(context, buckets.features);
  const Expr size = x.dim(1);
  const int64_t longest = tokens.dim(1).bits();
  const Expr strides = longest > 1 ? min(size, std::min(skips, ir::kLargestSize) + 1) : 1;
  const Shape shape{x.dim(0), longest, strides, size};

  const auto gram_at = [&](const Exprs& i) {
    Exprs gram;
    for (int64_t n = 0; n < longest; ++n) {
      const Expr at = i[3] + n * (i[2] + 1);
      gram.push_back(ir::read(x, {i[0], at}, (n <= i[1]) & (at < size), 0));
    }
    return gram;
  };
  const Tensor firsts = ops::compute(context, shape, [&](const Exprs& i) {
    return starts({bucket_of(gram_at(i), buckets.bits)});
  });
  return ops::compute(context, shape, [&](const Exprs& i) {
    // Skipping makes no new 1-grams.
    const Expr exists = (i[3] + i[1] * (i[2] + 1) < size) & ((i[1] > 0) | eq(i[2], 0));
    const Exprs gram = gram_at(i);
    const Expr found = reduce(context, ir::Op::Max, {buckets.fullest}, [&](const Exprs& k) {
      const Expr feature = features({min(cast(ir::kIndex, firsts(i)) + k[0], tokens.dim(0) - 1)});
      const Expr row = cast(ir::kIndex, feature);
      Expr matches = eq(lengths({row}), cast(DType::I64, i[1] + 1));
      for (int64_t n = 0; n < longest; ++n) matches = matches & eq(tokens({row, n}), gram[n]);
      return select(matches, feature, -1);
    });
    return select(exists, cast(DType::I64, found), -1);
  });
}

Results tf_idf(Node& node) {
  enum class Mode : uint8_t { Counts, Weights, WeightedCounts };
  const auto mode = node.choice<Mode>(
      "mode", {{"TF", Mode::Counts}, {"IDF", Mode::Weights}, {"TFIDF", Mode::WeightedCounts}});
  const int64_t skips = node.integer("max_skip_count");
  if (skips < 0) fail<ModelError>("`max_skip_count` must be at least 0, but is {}", skips);
  const Tensor x = node.input(0, Elements::Integer);
  if (x.rank() != 1) ops::require_rank(x, 2);

  ir::Context& context = node.context();
  const Grams grams = read_grams(node);
  const Tensor weights = ir::constant(context, grams.weights);
  const Expr width = weights.dim(0);
  const Tensor rows = ops::astype(x.rank() == 1 ? ops::expand_dims(x, {0}) : x, DType::I64);
  const Tensor found = features_in(rows, grams, skips);
  const Tensor places = ops::compute(context, found.shape(), [&](const Exprs& i) {
    return select(found(i) < 0, -1, found(i) + cast(DType::I64, i[0] * width));
  });
  const Shape shape = ops::replaced(x.shape(), x.rank() - 1, width);
  const Tensor counts =
      ir::scatter(ops::full(context, shape, ir::literal(DType::F32, 0)), places,
                  ops::full(context, found.shape(), ir::literal(DType::F32, 1)), 1, ir::Op::Add);
  if (mode == Mode::Counts) return counts;
  return ops::map(counts, weights, [&](Expr count, Expr weight) {
    return (mode == Mode::Weights ? min(count, 1.0) : count) * weight;
  });
}

}  // namespace

Operators text_operators() {
  return {{"TfIdfVectorizer", tf_idf,
           "Integer tokens only. Each n-gram of the pool needs an index of its own."}};
}

}  // namespace plait::onnx
