// The generator is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). It only
// adds, rotates and xors 32-bit words, which every target has in vectors.
#include "ops/random.hpp"

#include <array>
#include <numbers>

#include "base/error.hpp"
#include "ops/indexed.hpp"
#include "ops/movement.hpp"
#include "ops/scalar.hpp"
#include "ops/search.hpp"

namespace plait::ops {
namespace {

/// 64 bits, as two u32s.
struct Block {
  Expr low;
  Expr high;
};

Block block_of(Expr integer) {
  const Expr bits = cast(DType::U64, integer);
  return {cast(DType::U32, bits), cast(DType::U32, bits >> 32)};
}

Expr joined_bits(Block block) {
  return cast(DType::U64, block.low) | (cast(DType::U64, block.high) << 32);
}

Block threefry(Block key, Block counter) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  constexpr int kParity = 0x1BD11BDA;
  const std::array keys{key.low, key.high, key.low ^ key.high ^ kParity};
  Block x{counter.low + keys[0], counter.high + keys[1]};
  for (int round = 1; round <= 20; ++round) {
    const int rotation = kRotations[(round - 1) % 8];
    x.low = x.low + x.high;
    x.high = ((x.high << rotation) | (x.high >> (32 - rotation))) ^ x.low;
    if (round % 4 != 0) continue;
    const int injection = round / 4;
    x = {x.low + keys[injection % 3], x.high + keys[(injection + 1) % 3] + injection};
  }
  return x;
}

Block draw(Tensor key, Expr counter) { return threefry(block_of(key({})), block_of(counter)); }

/// As many leading bits as the type holds exactly, as a fraction.
Expr fraction_of(Block bits, DType precision) {
  if (precision == DType::F64) return cast(DType::F64, joined_bits(bits) >> 11) * 0x1p-53;
  return cast(DType::F32, cast(DType::I32, bits.high >> 8)) * 0x1p-24;
}

/// With Gumbel's noise added, each column is the largest as often as its probability says.
Tensor draw_once(Tensor key, Tensor logits) {
  const Tensor fractions = random_uniform(key, logits.shape(), DType::F64);
  const Tensor noisy = map(astype(logits, DType::F64), fractions, [](Expr logit, Expr fraction) {
    // In f32, a fraction that is near 1 keeps its digits as its distance from there.
    const Expr is_small = fraction < 0.5;
    const Expr logarithm = select(is_small, log(cast(DType::F32, max(fraction, 0x1p-54))),
                                  log1p(cast(DType::F32, fraction - 1.0)));
    return logit - cast(DType::F64, log(-logarithm));
  });
  return argmax(noisy, 1, Tie::First);
}

/// Each draw is sought among the running sums of the probabilities.
Tensor draw_by_search(Tensor key, Tensor logits, Expr draws) {
  const Tensor weights = map(logits, reduce(logits, ir::Op::Max, {1}), [](Expr logit, Expr top) {
    const Expr is_top = eq(logit, top) | is_nan(logit);
    return select(is_top, 1.0, cast(DType::F64, select(logit < top, exp(logit - top), 0.0)));
  });
  const Tensor ends = accumulate(weights, ir::Op::Add, {.axis = 1});
  const Tensor totals = narrow(ends, 1, shape_of(logits)[1] - 1, 1);
  const Tensor fractions = random_uniform(key, {logits.dim(0), draws}, DType::F64);
  return count_at_most(ends, map(fractions, totals, std::multiplies<>()));
}

}  // namespace

Tensor random_key(Context& context, const Exprs& ingredients) {
  Tensor key = full(context, {}, ir::literal(DType::U64, 0));
  for (const Expr ingredient : ingredients)
    key = full(context, {}, joined_bits(draw(key, ingredient)));
  return key;
}

Tensor random_uniform(Tensor key, const Shape& shape, DType precision) {
  return compute(key.context(), shape, [&](const Exprs& i) {
    return fraction_of(draw(key, flatten(i, shape)), precision);
  });
}

Tensor random_normal(Tensor key, const Shape& shape, DType precision) {
  // Box and Muller's transform of two fractions. One block has enough bits for two in f32.
  return compute(key.context(), shape, [&](const Exprs& i) {
    const Expr counter = 2 * flatten(i, shape);
    const Block first = draw(key, counter);
    const Block second =
        precision == DType::F64 ? draw(key, counter + 1) : Block{first.high, first.low};
    const Expr radius = sqrt(-2.0 * log(1.0 - fraction_of(first, precision)));
    return radius * cos(fraction_of(second, precision) * (2 * std::numbers::pi));
  });
}

Tensor random_categorical(Tensor key, Tensor logits, Expr draws) {
  require_type(logits, Elements::Float);
  require_rank(logits, 2);
  key.context().require(shape_of(logits)[1] > 0,
                        fmt::format("{} must have a class to draw", describe(logits)));
  logits = in_accumulator_type(logits);
  return draws == Expr(1) ? draw_once(key, logits) : draw_by_search(key, logits, draws);
}

}  // namespace plait::ops
