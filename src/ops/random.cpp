// The generator is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, 2011). It only
// adds, rotates and xors 32-bit words, which every target has in vectors.
#include "ops/random.hpp"

#include <array>
#include <numbers>

#include "base/error.hpp"
#include "ops/ops.hpp"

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
  // With Gumbel's noise added, each column is the largest as often as its probability says.
  const Tensor fractions = random_uniform(key, {logits.dim(0), draws, logits.dim(1)}, DType::F64);
  const Tensor noisy = compute(key.context(), fractions.shape(), [&](const Exprs& i) {
    return cast(DType::F64, logits({i[0], i[2]})) - log(-log(max(fractions(i), 0x1p-54)));
  });
  return squeeze(argmax(noisy, 2, Tie::First), {2});
}

}  // namespace plait::ops
