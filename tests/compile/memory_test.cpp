// Kernels that memory bounds: streamed results, long reductions, siblings and equal layers.
#include "base/support.hpp"
#include "compile/harness.hpp"
#include "driver/compile/pipeline.hpp"
#include "ir/algebra.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;

class MemoryBound : public ::testing::Test, public GraphBuilder {
 protected:
  target::Cpu cpu = host_like("cpu:x86-64-v3");
  const Expr rows = symbol("rows");

  driver::Forms forms_of(const Graph& graph) const {
    return driver::translate(optimize::separate_weights(driver::optimized(graph, cpu)).main, cpu);
  }

  bool streams(const Graph& graph) const {
    bool found = false;
    for (const Function& function : forms_of(graph).lowered.module.functions) {
      walk(function.body, [&](const Stmt& stmt) {
        const auto* store = std::get_if<Store>(&stmt);
        found |= store != nullptr && store->streams;
      });
    }
    return found;
  }
};

TEST_F(MemoryBound, OnlyResultsBeyondTheCachesAreStreamed) {
  const Graph graph = finish({ops::transpose(input({48, 109}), {1, 0})});
  EXPECT_FALSE(streams(graph));
  cpu.l3_bytes = 1 << 10;
  EXPECT_TRUE(streams(graph));
  EXPECT_TRUE(matches_evaluator(graph, cpu));
}

TEST_F(MemoryBound, SymbolicOutputsAreStreamedAtSomeSizes) {
  cpu.l3_bytes = 1 << 10;
  const Graph graph = finish({ops::softmax(input({9, rows}), {-1})});
  EXPECT_TRUE(streams(graph));
  EXPECT_TRUE(matches_evaluator(graph, cpu, {{{"rows", 16}}, {{"rows", 64}}, {{"rows", 67}}}));
}

TEST_F(MemoryBound, ColumnsAreFoldedInBands) {
  const Tensor x = input({rows, 2069});
  EXPECT_TRUE(matches_evaluator(finish({ops::sum(x, {0}), ops::reduce(x, Op::Max, {0})}), cpu,
                                {{{"rows", 0}}, {{"rows", 5}}, {{"rows", 77}}}));
}

TEST_F(MemoryBound, ReductionsWithFewResultsHaveTasksForManyThreads) {
  cpu.threads = 64;
  const Graph graph = finish({ops::sum(input({symbol("long", 1 << 22)}), {0}),
                              ops::reduce(input({symbol("tall", 1 << 16), 19}), Op::Min, {0})});
  const driver::Forms forms = forms_of(graph);
  const auto has_many_tasks = [](const Launch& launch) { return hinted(launch.extents[0]) >= 32; };
  EXPECT_GE(std::ranges::count_if(driver::launches_of(forms.lowered.module), has_many_tasks), 2);
  EXPECT_TRUE(matches_evaluator(
      graph, cpu,
      {{{"long", 0}, {"tall", 0}}, {{"long", 3}, {"tall", 256}}, {{"long", 9001}, {"tall", 777}}}));
}

TEST_F(MemoryBound, SiblingContractionsShareAKernel) {
  const Tensor x = input({rows, 96});
  const auto projection = [&] { return ops::matmul(x, weights({96, 100})); };
  const Graph graph = finish({projection(), projection(), projection()});
  EXPECT_EQ(forms_of(graph).plan.kernels.size(), 1);
  EXPECT_TRUE(matches_evaluator(graph, cpu, {{{"rows", 0}}, {{"rows", 1}}, {{"rows", 131}}}));
}

TEST_F(MemoryBound, AFewQueriesReadTheCacheWhereItIs) {
  const Shape cache{2, symbol("past"), 24};
  const Tensor scores = ops::matmul(input({2, rows, 24}), ops::transpose(input(cache), {0, 2, 1}));
  const Graph graph = finish({ops::matmul(ops::softmax(scores, {-1}), input(cache))});
  EXPECT_TRUE(matches_evaluator(
      graph, cpu,
      {{{"rows", 1}, {"past", 0}}, {{"rows", 3}, {"past", 77}}, {{"rows", 50}, {"past", 77}}}));
}

TEST_F(MemoryBound, KernelsThatDifferOnlyInTheirWiringAreNotConfused) {
  const auto difference = [&](Tensor a, Tensor b) {
    return ops::matmul(ops::map(a, b, std::minus<>()), weights({16, 16}));
  };
  const Tensor x = input({rows, 16});
  const Tensor y = input({rows, 16});
  const Tensor z = input({rows, 16});
  EXPECT_TRUE(matches_evaluator(finish({difference(x, y), difference(z, x), difference(z, z)}), cpu,
                                {{{"rows", 7}}}));
}

}  // namespace
}  // namespace plait::testing
