// Random operators. Their numbers follow from a seed and from where and when the node runs, so two
// runs of a program differ, and two programs that are run alike agree.
#include <bit>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/random.hpp"
#include "ops/random.hpp"

namespace plait::onnx {
namespace {

Tensor key_of(Node& node, std::optional<uint64_t> seed) {
  Environment& environment = node.environment();
  const Tensor state = environment.random_state();
  const Expr fixed =
      ir::literal_from_bits(DType::U64, std::bit_cast<int64_t>(seed.value_or(environment.seed)));
  Exprs ingredients{seed ? fixed : fixed ^ cast(DType::U64, state({1})),
                    node.context().current_origin(), state({0})};
  append(ingredients, environment.iterations);
  return ops::random_key(node.context(), ingredients);
}

std::optional<uint64_t> seed_of(Node& node) {
  if (!node.has("seed")) return std::nullopt;
  return std::bit_cast<uint64_t>(node.real("seed"));
}

DType result_type(Node& node, DType fallback) {
  return node.has("dtype") ? dtype_of(node.integer("dtype")) : fallback;
}

using Distribution = Tensor (*)(Node&, const Shape&, DType precision);

Tensor uniform(Node& node, const Shape& shape, DType precision) {
  const double low = node.real("low", 0);
  const double high = node.real("high", 1);
  return ops::map(random_uniform(node, shape, precision, seed_of(node)),
                  [&](Expr fraction) { return low + fraction * (high - low); });
}

Tensor normal(Node& node, const Shape& shape, DType precision) {
  const double mean = node.real("mean", 0);
  const double deviation = node.real("scale", 1);
  return ops::map(ops::random_normal(key_of(node, seed_of(node)), shape, precision),
                  [&](Expr value) { return mean + value * deviation; });
}

Tensor drawn(Node& node, Distribution distribution, const Shape& shape, DType fallback) {
  const DType dtype = result_type(node, fallback);
  if (!is_float(dtype)) fail<ModelError>("`dtype` must be a float, but is {}", name_of(dtype));
  return ops::astype(distribution(node, shape, dtype), dtype);
}

template <Distribution kDistribution>
Results shaped(Node& node) {
  const Ints shape = node.integers("shape");
  return drawn(node, kDistribution, {shape.begin(), shape.end()}, DType::F32);
}

template <Distribution kDistribution>
Results like(Node& node) {
  const Tensor x = node.input(0);
  return drawn(node, kDistribution, x.shape(), x.dtype());
}

Results bernoulli(Node& node) {
  const Tensor chances = node.input(0, Elements::Float);
  const Tensor fractions = random_uniform(node, chances.shape(), chances.dtype(), seed_of(node));
  const Tensor hits = ops::map(fractions, ops::astype(chances, fractions.dtype()), ir::operator<);
  return ops::astype(hits, result_type(node, chances.dtype()));
}

Results multinomial(Node& node) {
  const DType dtype = result_type(node, DType::I32);
  if (dtype != DType::I32 && dtype != DType::I64) {
    fail<ModelError>("`dtype` must be i32 or i64, but is {}", name_of(dtype));
  }
  const Tensor key = key_of(node, seed_of(node));
  return ops::astype(ops::random_categorical(key, node.input(0), node.integer("sample_size", 1)),
                     dtype);
}

}  // namespace

Tensor random_uniform(Node& node, const Shape& shape, DType precision,
                      std::optional<uint64_t> seed) {
  return ops::random_uniform(key_of(node, seed), shape, precision);
}

Operators random_operators() {
  return {
      {"RandomUniform", shaped<uniform>}, {"RandomUniformLike", like<uniform>},
      {"RandomNormal", shaped<normal>},   {"RandomNormalLike", like<normal>},
      {"Bernoulli", bernoulli},           {"Multinomial", multinomial},
  };
}

}  // namespace plait::onnx
