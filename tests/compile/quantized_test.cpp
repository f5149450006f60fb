// Contractions of integers and of encoded weights: the forms that they take, and their results
// under every processor's schedule.
#include <random>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "compile/harness.hpp"
#include "driver/compile/pipeline.hpp"
#include "lower/legalize.hpp"
#include "ops/packing.hpp"
#include "ops/quantize.hpp"

namespace plait::testing {
namespace {

using namespace ir;

class Quantized : public ::testing::TestWithParam<const char*>, public GraphBuilder {
 protected:
  target::Cpu cpu = host_like(GetParam());
  const Expr rows = symbol("rows");
  const std::vector<Sizes> some_rows{
      {{"rows", 0}}, {{"rows", 1}}, {{"rows", 3}}, {{"rows", 4}}, {{"rows", 19}}};

  /// Over the type's whole range, with many at its ends.
  Tensor codes(DType dtype, const std::vector<int64_t>& shape) {
    const Array array(dtype, shape);
    const int64_t low = lowest(dtype).bits();
    const int64_t span = highest(dtype).bits() - low;
    for (int64_t i = 0; i < array.count(); ++i) {
      const auto drawn = static_cast<int64_t>(random_() % (2 * span)) - span / 2;
      store_literal(array, i, literal(dtype, low + std::clamp<int64_t>(drawn, 0, span)));
    }
    return constant(context(), array);
  }

  driver::Forms forms_of(const Graph& graph, const target::Cpu& target) const {
    return driver::translate(optimize::separate_weights(driver::optimized(graph, target)).main,
                             target);
  }

  std::vector<PackedContraction> contractions_of(const Graph& graph) const {
    std::vector<PackedContraction> found;
    for (const fuse::Kernel& kernel : forms_of(graph, cpu).plan.kernels) {
      for (const fuse::Stage& stage : kernel.stages) {
        if (const auto c = as_packed(stage.tensor)) found.push_back(*c);
      }
    }
    return found;
  }

  void expect_dot_products(const std::vector<Tensor>& outputs, const std::vector<Sizes>& sizes) {
    const Graph graph = finish(outputs);
    const auto dots = target::dot_products(cpu);
    const int group = dots.empty() ? 1 : dots.front()->terms;
    EXPECT_EQ(mapped(contractions_of(graph), [](const auto& c) { return c.group; }),
              std::vector<int>(outputs.size(), group));
    EXPECT_TRUE(matches_evaluator(graph, cpu, sizes));
  }

  /// `weights` are [depth, columns].
  void expect_bits(Tensor weights, int bits) {
    const Graph graph = finish({ops::matmul(input({rows, weights.dim(0)}), weights)});
    const std::vector<PackedContraction> found = contractions_of(graph);
    ASSERT_EQ(found.size(), 1);
    EXPECT_EQ(bit_width(found[0].b.dtype()) / found[0].group, bits);
    EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
  }

  Tensor four_bit_weights(int64_t depth, int64_t block, bool has_zero_points, DType real) {
    constexpr int64_t kColumns = 37;
    const Tensor all = ops::unpack(codes(DType::U8, {kColumns, ceil_div(depth, 2)}), 1,
                                   ops::Packing::of_bits(4), depth);
    const std::vector<int64_t> blocks{kColumns, ceil_div(depth, block)};
    const Tensor zero = has_zero_points ? ops::per_block(codes(DType::U4, blocks), all, 1, block)
                                        : ops::full(context(), {}, literal(DType::U8, 8));
    const Tensor scale = ops::per_block(ops::astype(weights(blocks), real), all, 1, block);
    const Tensor values = ops::astype(ops::dequantize({all, scale, zero}), real);
    return ops::transpose(ops::astype(values, DType::F32), {1, 0});
  }

  /// As a model that quantizes its activations by blocks has them.
  Tensor activations_in_blocks(const Shape& shape, int64_t block) {
    const Tensor all = input(shape, DType::I8);
    const Tensor scales = input(ops::replaced(shape, all.rank() - 1, shape.back() / block));
    return ops::dequantize({all, ops::per_block(scales, all, -1, block), {}});
  }

  std::vector<bool> which_are_block_scaled(const Graph& graph) const {
    return mapped(contractions_of(graph),
                  [](const auto& c) { return c.layout == Packing::Layout::BlockScaled; });
  }

  static ops::Window window(int64_t size, int64_t stride) {
    return {.size = {size, size},
            .strides = {stride, stride},
            .dilations = {1, 1},
            .padding = {{size / 2, size / 2}, {size / 2, size / 2}}};
  }

 private:
  std::mt19937_64 random_;
};

TEST_P(Quantized, ProductsOfBytesAreExact) {
  const auto product = [&](DType left, DType right, int64_t depth, const Shape& zero) {
    const Tensor b_zero = right == DType::U8 ? codes(right, {37}) : Tensor();
    return ops::matmul(ops::Quantized{input({rows, depth}, left), {}, input(zero, left)},
                       ops::Quantized{codes(right, {depth, 37}), {}, b_zero})
        .codes;
  };
  expect_dot_products(
      {product(DType::U8, DType::I8, 1603, {}), product(DType::I8, DType::U8, 6, {rows, 1})},
      some_rows);
}

TEST_P(Quantized, BothOperandsMayBeComputedAndOfAnyDepth) {
  const auto operand = [&](const Shape& shape) {
    return ops::Quantized{input(shape, DType::U8), {}, input({}, DType::U8)};
  };
  expect_dot_products({ops::matmul(operand({2, 5, rows}), operand({2, rows, 21})).codes},
                      some_rows);
}

TEST_P(Quantized, PaddingStandsForZero) {
  const ops::Quantized image{input({1, 3, 6, 7}, DType::U8), {}, input({}, DType::U8)};
  expect_dot_products(
      {ops::conv(image, {codes(DType::I8, {10, 3, 3, 3}), {}, {}}, window(3, 2), 1).codes}, {{}});
}

TEST_P(Quantized, ScalesLeaveTheSumUnlessThatIsForbidden) {
  const Tensor x =
      ops::dequantize({input({1, 8, 5, 4}, DType::U8), input({}), codes(DType::U8, {})});
  const Tensor w = ops::dequantize({codes(DType::I8, {9, 8, 3, 3}), weights({9, 1, 1, 1}), {}});
  const Tensor y = ops::conv(x, w, window(3, 1), 1);
  expect_dot_products({y}, {{}});
  cpu.policy.exact = true;
  EXPECT_EQ(contractions_of(finish({})).at(0).weight.dtype(), DType::F32);
}

TEST_P(Quantized, FourBitWeightsStayInFourBits) {
  expect_bits(four_bit_weights(672, 32, false, DType::F32), 4);
}

TEST_P(Quantized, FourBitWeightsMayHaveZeroPointsAndHalfScales) {
  expect_bits(four_bit_weights(512, 256, true, DType::F16), 4);
}

TEST_P(Quantized, AnOddDepthTakesBytes) {
  expect_bits(four_bit_weights(21, 32, true, DType::F32), 8);
}

TEST_P(Quantized, HalfWeightsStayInSixteenBits) {
  const DType half = cpu.vector_bytes == 32 ? DType::F16 : DType::BF16;
  expect_bits(ops::astype(ops::astype(weights({401, 37}), half), DType::F32), 16);
}

TEST_P(Quantized, WeightsWhoseValuesFitSixteenBitsAreStoredSo) {
  cpu.l2_bytes = 32 << 10;
  const auto fitting = [&](DType half, float last) {
    const Array array = weights({200, 256}).data();
    for (float& x : array.elements<float>()) x = float(decode(half, encode(half, x / 4099)));
    array.elements<float>().back() = last;
    return constant(context(), array);
  };
  const Tensor x = input({rows, 200});
  const Graph graph =
      finish(mapped(Tensors{fitting(DType::BF16, 0x1p-100F), fitting(DType::F16, 0x1p-24F),
                            fitting(DType::F16, 0x1p-25F), fitting(DType::F16, 65536),
                            fitting(DType::BF16, 0.1F)},
                    [&](Tensor w) { return ops::matmul(x, w); }));
  EXPECT_EQ(mapped(contractions_of(graph), [](const auto& c) { return c.b.dtype(); }),
            (std::vector{DType::BF16, DType::F16, DType::F32, DType::F32, DType::F32}));
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
}

TEST_P(Quantized, BlocksOfBothOperandsAreSummedAsIntegers) {
  const Tensor bytes = codes(DType::U8, {96, 70});
  const auto in_bytes = [&](Tensor zero) {
    return ops::dequantize({bytes, ops::per_block(weights({3, 70}), bytes, 0, 32), zero});
  };
  const Tensor x = activations_in_blocks({rows, 96}, 32);
  const Graph graph =
      finish({ops::matmul(x, four_bit_weights(96, 32, false, DType::F32)),
              ops::matmul(x, four_bit_weights(96, 16, true, DType::F32)),
              ops::matmul(x, in_bytes(ops::full(context(), {}, literal(DType::U8, 128)))),
              ops::matmul(activations_in_blocks({2, rows, 384}, 64),
                          four_bit_weights(384, 128, true, DType::F32))});
  EXPECT_EQ(which_are_block_scaled(graph), std::vector(4, true));
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
}

TEST_P(Quantized, TheLargestSumOfARunDoesNotSaturate) {
  const auto filled = [&](DType dtype, const std::vector<int64_t>& shape, int code) {
    const Array array(dtype, shape);
    for (int64_t i = 0; i < array.count(); ++i) store_literal(array, i, literal(dtype, code));
    return constant(context(), array);
  };
  const Tensor all = ops::map(input({rows, 64}, DType::I8), [](Expr x) { return x | 127; });
  const Tensor x = ops::dequantize({all, ops::per_block(input({rows, 2}), all, 1, 32), {}});
  const Tensor zeros = ops::unpack(filled(DType::U8, {32, 24}, 0), 0, ops::Packing::of_bits(4), 64);
  const auto less = [&](int zero) {
    return ops::matmul(x, ops::dequantize({zeros, ops::per_block(weights({2, 24}), zeros, 0, 32),
                                           filled(DType::U8, {}, zero)}));
  };
  const Graph graph = finish({less(8), less(15)});
  EXPECT_EQ(which_are_block_scaled(graph), std::vector(2, true));
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
  for (target::ProductInstruction& product : cpu.products) product.intrinsic.clear();
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
}

TEST_P(Quantized, AnOperandIsQuantizedOnlyForTheProductsThatAllowIt) {
  const Tensor x = input({rows, 128});
  const Tensor w = four_bit_weights(128, 32, true, DType::F32);
  const Graph graph = finish({ops::matmul(ops::may_quantize(x, 32), w), ops::matmul(x, w)});
  EXPECT_EQ(std::ranges::count(which_are_block_scaled(graph), true), 1);
  cpu.policy.exact = true;
  EXPECT_EQ(std::ranges::count(which_are_block_scaled(graph), true), 0);
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
}

INSTANTIATE_TEST_SUITE_P(, Quantized,
                         ::testing::Values("cpu:x86-64-v3", "cpu:x86-64-v4+dot", "cpu:aarch64+dot"),
                         [](const auto& info) { return std::to_string(info.index); });

TEST(DotProducts, UseTheProcessorsInstructions) {
  GraphBuilder builder;
  const ops::Quantized a{builder.input({6, 64}, DType::U8), {}, builder.input({}, DType::U8)};
  const Graph graph =
      builder.finish({ops::matmul(a, {builder.input({64, 16}, DType::I8), {}, {}}).codes});
  for (const auto& [name, instruction] : {std::pair{"cpu:x86-64-v3", "vpmaddwd"},
                                          {"cpu:x86-64-v3+dot", "vpdpbusd"},
                                          {"cpu:x86-64-v4", "vpmaddwd"},
                                          {"cpu:x86-64-v4+dot", "vpdpbusd"},
                                          {"cpu:aarch64+dot", "sdot"}}) {
    const target::Cpu cpu = target::find_cpu(name);
    Module module =
        driver::translate(optimize::separate_weights(driver::optimized(graph, cpu)).main, cpu)
            .lowered.module;
    lower::legalize(module, cpu);
    EXPECT_NE(codegen::emit_assembly(module, cpu).find(instruction), std::string::npos) << name;
  }
}

}  // namespace
}  // namespace plait::testing
