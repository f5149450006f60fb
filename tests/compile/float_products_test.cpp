// Paired and bf16 products, under a Zen 5's schedule on whatever machine this is.
#include <cmath>
#include <cstring>
#include <random>

#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "compile/harness.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/executable.hpp"
#include "ir/contraction.hpp"
#include "lower/legalize.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;

constexpr int64_t kRows = 21;
constexpr int64_t kDepth = 437;
constexpr int64_t kColumns = 200;

/// An element, given its place and a normal value.
using Pattern = std::function<float(int64_t row, int64_t column, float normal)>;

float normal(int64_t /*row*/, int64_t /*column*/, float value) { return value; }

Array matrix(int64_t rows, int64_t columns, const Pattern& pattern) {
  std::mt19937 random(rows * columns);
  std::normal_distribution<float> distribution;
  Array array(DType::F32, {rows, columns});
  for (int64_t i = 0; i < array.count(); ++i)
    array.elements<float>()[i] = pattern(i / columns, i % columns, distribution(random));
  return array;
}

/// It fits bf16, so that both kinds of product take the same numbers.
Pattern shortened(const Pattern& pattern) {
  return [=](int64_t row, int64_t column, float value) {
    return std::bit_cast<float>(std::bit_cast<uint32_t>(pattern(row, column, value)) & ~0xffffU);
  };
}

std::vector<std::string> instructions_of(const Graph& graph, const target::Cpu& cpu) {
  std::vector<std::string> names;
  for (const Tensor tensor : driver::optimized(graph, cpu).tensors()) {
    if (const auto c = as_packed(tensor)) names.push_back(c->instruction);
  }
  return names;
}

class Matmul : public GraphBuilder {
 public:
  Matmul(Array weights, const target::Cpu& cpu)
      : weights_(std::move(weights)),
        graph_(
            finish({ops::matmul(input({symbol("rows"), kDepth}), constant(context(), weights_))})),
        instruction_(instructions_of(graph_, cpu).at(0)),
        program_(driver::compile_graph(graph_, cpu).artifact, cpu.threads) {}

  const std::string& instruction() const { return instruction_; }

  Array operator()(const Array& x) const {
    const Array y(DType::F32, {x.shape()[0], kColumns});
    program_.run({x}, {.allocate = [&](int, DType, std::span<const int64_t>) { return y.data(); }});
    return y;
  }

  /// Each result is within 1e-5 of its terms' magnitudes, and exact if they are few or whole.
  ::testing::AssertionResult keeps_its_promises(const Array& x) const {
    const Array y = (*this)(x);
    for (int64_t i = 0; i < y.count(); ++i) {
      double sum = 0;
      double magnitudes = 0;
      int terms = 0;
      bool is_whole = true;
      for (int64_t k = 0; k < kDepth; ++k) {
        const double term = double{x.elements<float>()[i / kColumns * kDepth + k]} *
                            weights_.elements<float>()[k * kColumns + i % kColumns];
        sum += term;
        magnitudes += std::abs(term);
        terms += term != 0 ? 1 : 0;
        is_whole &= term == std::round(term);
      }
      const bool is_exact = terms <= 1 || (is_whole && magnitudes < 0x1p24);
      const float found = y.elements<float>()[i];
      if (found == float(sum) || (std::isnan(found) && std::isnan(sum))) continue;
      if (is_exact || !std::isfinite(sum) || !(std::abs(found - sum) <= 1e-5 * magnitudes))
        return ::testing::AssertionFailure()
               << "element " << i << " is " << found << ", not " << sum;
    }
    return ::testing::AssertionSuccess();
  }

 private:
  Array weights_;
  Graph graph_;
  std::string instruction_;
  driver::Executable program_;
};

/// One row in three is odd, among ordinary ones.
Pattern in_some_rows(const Pattern& odd) {
  return [=](int64_t row, int64_t k, float v) { return row % 3 == 1 ? odd(row, k, v) : v; };
}

std::map<std::string, Pattern> awkward_rows() {
  const auto one_is = [](float odd) {
    return in_some_rows([=](int64_t row, int64_t k, float v) { return k == row * 7 ? odd : v; });
  };
  return {{"normal", normal},
          {"rectified", [](int64_t, int64_t, float v) { return std::max(v, 0.F); }},
          {"positive", [](int64_t, int64_t, float v) { return 10 + v; }},
          {"zeros", in_some_rows([](int64_t, int64_t, float) { return 0.F; })},
          {"one-hot", in_some_rows([](int64_t row, int64_t k, float) { return float(k == row); })},
          {"one block", in_some_rows([](int64_t, int64_t k, float v) { return k < 40 ? v : 0; })},
          {"whole numbers", [](int64_t, int64_t, float v) { return std::round(v * 9); }},
          {"unlike rows",
           [](int64_t row, int64_t, float v) { return std::ldexp(v, int(row) * 7 - 70); }},
          {"unlike features",
           [](int64_t, int64_t k, float v) { return std::ldexp(v, int(k % 50) - 25); }},
          {"a large pair", [](int64_t, int64_t k, float v) { return k == 0 || k == 16 ? 300 : v; }},
          {"huge", one_is(1e30F)},
          {"infinity", one_is(-HUGE_VALF)},
          {"NaN", one_is(NAN)}};
}

struct Weights {
  const char* name;
  Pattern pattern;
  bool is_paired;
};

std::vector<Weights> awkward_weights() {
  const auto one_is = [](float odd) {
    return [=](int64_t k, int64_t n, float v) { return k == 5 && n == 77 ? odd : v; };
  };
  return {{"normal", normal, true},
          {"unlike columns",
           [](int64_t, int64_t n, float v) { return n == 9 ? 0 : std::ldexp(v, int(n % 40) - 30); },
           true},
          {"a block of zeros",
           [](int64_t k, int64_t n, float v) { return k < 40 && n < 50 ? 0 : v; }, true},
          {"block-diagonal",
           [](int64_t k, int64_t n, float v) { return k / 110 == n / 50 ? v : 0; }, false},
          {"unlike features",
           [](int64_t k, int64_t, float v) { return std::ldexp(v, -int(k % 50)); }, false},
          {"whole numbers", [](int64_t, int64_t, float v) { return std::round(v * 30); }, false},
          {"infinity", one_is(HUGE_VALF), false},
          {"NaN", one_is(NAN), false}};
}

target::Cpu with_small_cache() {
  target::Cpu cpu = host_like("cpu:zen5");
  cpu.l2_bytes = 256 << 10;
  return cpu;
}

target::Cpu in_bf16() {
  target::Cpu cpu = host_like("cpu:zen5");
  cpu.policy.precision = target::Precision::BF16;
  return cpu;
}

TEST(PairedProducts, KeepThePromisesOfASum) {
  for (const Weights& weights : awkward_weights()) {
    const Matmul product(matrix(kDepth, kColumns, weights.pattern), host_like("cpu:zen5"));
    EXPECT_EQ(product.instruction(), weights.is_paired ? "f32_paired" : "f32") << weights.name;
    for (const auto& [name, pattern] : awkward_rows()) {
      for (const int64_t rows : {kRows, int64_t{2}})
        EXPECT_TRUE(product.keeps_its_promises(matrix(rows, kDepth, pattern)))
            << name << " rows, by " << weights.name << " weights";
    }
  }
}

TEST(PairedProducts, TakeOrdinaryRowsWhateverIsBesideThem) {
  const Array weights = matrix(kDepth, kColumns, normal);
  const Matmul paired(weights, host_like("cpu:zen5"));
  const Array clean = paired(matrix(kRows, kDepth, normal));
  const Array spoilt = paired(matrix(kRows, kDepth, awkward_rows().at("NaN")));
  const Array plain = Matmul(weights, host_like("cpu:zen4"))(matrix(kRows, kDepth, normal));
  const size_t row_bytes = kColumns * sizeof(float);
  EXPECT_EQ(std::memcmp(clean.data(), spoilt.data(), row_bytes), 0);
  EXPECT_NE(std::memcmp(clean.data(), plain.data(), row_bytes), 0);
}

TEST(PairedProducts, KeepWeightsThatFitBf16InThat) {
  const Matmul product(matrix(kDepth, kColumns, shortened(normal)), with_small_cache());
  EXPECT_EQ(product.instruction(), "f32_paired");
  for (const auto& [name, pattern] : awkward_rows()) {
    for (const int64_t rows : {kRows, int64_t{2}})
      EXPECT_TRUE(product.keeps_its_promises(matrix(rows, kDepth, pattern))) << name;
  }
}

TEST(PairedProducts, AreLeftOutOfAnExactProgram) {
  target::Cpu cpu = host_like("cpu:zen5");
  cpu.policy.exact = true;
  EXPECT_EQ(Matmul(matrix(kDepth, kColumns, normal), cpu).instruction(), "f32");
}

TEST(Bf16Products, KeepThePromisesOfASum) {
  for (const Weights& weights : awkward_weights()) {
    const Matmul product(matrix(kDepth, kColumns, shortened(weights.pattern)), in_bf16());
    EXPECT_EQ(product.instruction(), "bf16_dot2");
    for (const auto& [name, pattern] : awkward_rows())
      EXPECT_TRUE(product.keeps_its_promises(matrix(kRows, kDepth, shortened(pattern))))
          << name << " rows, by " << weights.name << " weights";
  }
}

class FloatProducts : public ::testing::Test, public GraphBuilder {
 protected:
  const Expr rows = symbol("rows");
  const std::vector<Sizes> some_rows{
      {{"rows", 0}}, {{"rows", 1}}, {{"rows", 5}}, {{"rows", 9}}, {{"rows", 150}}};

  Tensor dense(const std::vector<int64_t>& shape) {
    const Array all = matrix(shape[0], product(Shape(shape.begin() + 1, shape.end())).bits(),
                             [](int64_t, int64_t, float v) { return v / 16; });
    return constant(context(), Array(DType::F32, shape, all.data(), all.owner()));
  }
};

TEST_F(FloatProducts, PairsServeSiblingsChainsAndWindows) {
  const Tensor x = input({rows, 200});
  const Tensor hidden =
      ops::map(ops::matmul(x, dense({200, 330})), [](Expr v) { return max(v, 0.0); });
  const Tensor image = ops::map(input({rows, 4, 7, 40}), [](Expr v) { return v * v; });
  const Tensor filters = dense({3, 3, 40, 256});
  const Tensor strided = ops::compute(context(), {rows, 2, 3, 256}, [&](const Exprs& i) {
    return sum(context(), {3, 3, 40}, [&](const Exprs& k) {
      return image({i[0], i[1] + k[0], 2 * i[2] + k[1], k[2]}) * filters({k[0], k[1], k[2], i[3]});
    });
  });
  const Graph graph = finish(
      {ops::matmul(hidden, dense({330, 256})), ops::matmul(x, dense({200, 330 + 2})), strided});
  const target::Cpu cpu = host_like("cpu:zen5");
  EXPECT_EQ(instructions_of(graph, cpu), std::vector<std::string>(4, "f32_paired"));
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
}

TEST_F(FloatProducts, Bf16ServesOperandsInAnyLayoutAndOfAnyDepth) {
  const auto narrow = [&](const Shape& shape) { return input(shape, DType::BF16); };
  const Tensor queries = narrow({2, rows, 33});
  const Tensor scores = ops::matmul(queries, ops::transpose(narrow({2, rows, 33}), {0, 2, 1}));
  const Tensor mixed = ops::matmul(narrow({2, 20, rows}), narrow({2, rows, 40}));
  const Tensor layer = ops::matmul(queries, ops::astype(dense({33, 70}), DType::BF16));
  const Graph graph = finish({scores, mixed, layer});
  const target::Cpu cpu = host_like("cpu:zen4");
  EXPECT_EQ(instructions_of(graph, cpu), std::vector<std::string>(3, "bf16_dot2"));
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows, 1. / 128));

  const target::Cpu named = target::find_cpu("cpu:zen4");
  Module module =
      driver::translate(optimize::separate_weights(driver::optimized(graph, named)).main, named)
          .lowered.module;
  lower::legalize(module, named);
  EXPECT_NE(codegen::emit_assembly(module, named).find("vdpbf16ps"), std::string::npos);
}

}  // namespace
}  // namespace plait::testing
