// The one operator on text that also takes tokens as integers.
#include <algorithm>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "frontend/onnx/operators.hpp"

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
  const Tensor tokens = ir::constant(context, grams.tokens);
  const Tensor lengths = ir::constant(context, grams.lengths);
  const Tensor weights = ir::constant(context, grams.weights);
  const size_t last = x.rank() - 1;
  const Expr size = x.dim(x.rank() - 1);
  const Expr strides = min(size, std::min(skips, ir::kLargestSize) + 1);

  return ops::compute(context, ops::replaced(x.shape(), last, tokens.dim(0)), [&](const Exprs& i) {
    const Expr length = lengths({i[last]});
    const auto occurs = [&](Expr skip, Expr start) {
      return ir::reduce(context, ir::Op::And, {tokens.dim(1)}, [&](const Exprs& j) {
        const Expr at = start + j[0] * (skip + 1);
        const Expr token =
            ir::read(x, ops::replaced(i, last, at), at < size, ir::literal(x.dtype(), 0));
        return (cast(DType::I64, j[0]) >= length) |
               ((at < size) & eq(cast(DType::I64, token), tokens({i[last], j[0]})));
      });
    };
    const Expr count = ir::sum(context, {strides, size}, [&](const Exprs& k) {
      // Skipping makes no new 1-grams.
      const Expr is_distinct = (length > 1) | (eq(length, 1) & eq(k[0], 0));
      return cast(DType::F32, is_distinct & occurs(k[0], k[1]));
    });
    if (mode == Mode::Counts) return count;
    return (mode == Mode::Weights ? min(count, 1.0) : count) * weights({i[last]});
  });
}

}  // namespace

Operators text_operators() {
  return {{"TfIdfVectorizer", tf_idf,
           "Integer tokens only. Each n-gram of the pool is sought in turn, and needs an index of "
           "its own."}};
}

}  // namespace plait::onnx
