// Recognising a sum of products, and what packing records about it.
#include <gmock/gmock.h>

#include "base/support.hpp"
#include "compile/harness.hpp"
#include "driver/compile/pipeline.hpp"
#include "fuse/cpu/excess.hpp"
#include "ir/contraction.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Products : public ::testing::Test, public GraphBuilder {
 protected:
  target::Cpu cpu = host_like("cpu:x86-64-v3");

  Graph optimized(const std::vector<Tensor>& outputs) {
    return optimize::separate_weights(driver::optimized(finish(outputs), cpu)).main;
  }

  static Tensors packed_in(const Graph& graph) {
    return filtered(graph.tensors(), [](Tensor tensor) { return as_packed(tensor).has_value(); });
  }
};

TEST_F(Products, EachAxisHasARole) {
  const Tensor y = ops::matmul(input({2, 3, 4}), input({2, 4, 5}));
  const Exprs& axes = y.axes();
  const Product product = as_product(y.body(), axes, axes[2]).value();
  EXPECT_THAT(product.batch, ElementsAre(axes[0]));
  EXPECT_THAT(product.rows, ElementsAre(axes[1]));
  EXPECT_THAT(product.columns, ElementsAre(axes[2]));
  EXPECT_EQ(volume(product.depth), Expr(4));
  EXPECT_EQ(as_product(y.body(), axes, axes[1]).value().b, product.a);
  EXPECT_FALSE(as_product(y.body(), axes, axes[0]));
}

TEST_F(Products, PackingNamesTheRowThatItChose) {
  const auto times = [&](DType dtype, int64_t columns) {
    return ops::matmul(input({64, 256}, dtype), ops::astype(weights({256, columns}), dtype));
  };
  const Graph graph =
      optimized({times(DType::F32, 64), times(DType::F32, 12), times(DType::F64, 64)});
  EXPECT_THAT(
      mapped(packed_in(graph), [](Tensor tensor) { return as_packed(tensor)->instruction; }),
      ElementsAre("f32", "f32_in2", "f64"));
}

TEST_F(Products, AFormulaThatIsNotAsItsPackingSaysIsAnInternalError) {
  const Graph graph = optimized({ops::matmul(input({64, 64}), weights({64, 64}))});
  const Tensor product = packed_in(graph).at(0);
  Method wrong = *product.method();
  wrong.packing->width *= 2;
  product.method() = std::make_shared<Method>(wrong);
  EXPECT_THAT([&] { driver::translate(graph, cpu); },
              ThrowsMessage<InternalError>(HasSubstr("its weights are not in panels")));
}

TEST_F(Products, ConstantsArePackedForTheMachineThatComputesThem) {
  cpu = host_like("cpu:aarch64+dot");
  const Tensor merged = ops::matmul(weights({96, 32}), weights({32, 12}));
  const Graph graph =
      finish({ops::matmul(input({5, 96}), ops::matmul(merged, weights({12, 100})))});
  EXPECT_TRUE(matches_evaluator(graph, cpu));
}

TEST_F(Products, ScoresAreAnExcessOfMemoryAndAHiddenLayerIsNot) {
  const Expr queries = symbol("queries");
  const Tensor rows = input({8, queries, 64});
  const Tensor scores = ops::matmul(rows, input({8, 64, symbol("keys")}));
  const Tensor hidden = ops::matmul(rows, input({64, 256}));
  const Tensor pinned = ops::matmul(input({8, 8192, 8}), input({8, 8, 8192}));
  const fuse::Excess excess(
      finish({ops::sum(scores, {-1}), ops::sum(hidden, {-1}), ops::sum(pinned, {-1})}));
  EXPECT_GT(excess.of(scores), 0.9);
  EXPECT_GT(excess.of(pinned), 0.9);
  EXPECT_EQ(excess.of(hidden), 0);
}

}  // namespace
}  // namespace plait::testing
