// Transposes, strided reads and short rows, at each width of vector.
#include <gmock/gmock.h>

#include "compile/shuffled_graphs.hpp"
#include "driver/compile/pipeline.hpp"
#include "ir/print.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;

class Shuffles : public ::testing::TestWithParam<const char*> {
 protected:
  const target::Cpu cpu = host_like(GetParam());
  /// Nothing, less than a vector, whole vectors, and those with each kind of tail.
  const std::vector<Sizes> sizes{{{"m", 2}, {"n", 0}},
                                 {{"m", 1}, {"n", 1}},
                                 {{"m", 3}, {"n", 7}},
                                 {{"m", 1}, {"n", 128}},
                                 {{"m", 2}, {"n", 301}}};
};

TEST_P(Shuffles, Transposes) {
  EXPECT_TRUE(matches_evaluator(transposes(), cpu,
                                {{{"m", 0}, {"n", 70}},
                                 {{"m", 5}, {"n", 70}},
                                 {{"m", 64}, {"n", 128}},
                                 {{"m", 149}, {"n", 83}}},
                                /*tolerance=*/0));
}

TEST_P(Shuffles, StridedReads) {
  EXPECT_TRUE(matches_evaluator(strided_reads(), cpu, sizes, /*tolerance=*/0));
}

TEST_P(Shuffles, MapsOfShortRows) {
  for (const int64_t channels : {2, 3, 4, 6})
    EXPECT_TRUE(matches_evaluator(short_row_maps(channels), cpu, sizes, /*tolerance=*/0));
}

TEST_P(Shuffles, ReductionsOfShortRows) {
  for (const int64_t channels : {3, 4, 10, 21})
    EXPECT_TRUE(matches_evaluator(short_row_reductions(channels), cpu, sizes));
}

TEST_P(Shuffles, StandInForGathers) {
  const auto is_shuffled = [&](DType dtype, const Shape& shape, const ops::Ints& order) {
    GraphBuilder g;
    const Graph graph = g.finish({ops::transpose(g.input(shape, dtype), order)});
    const std::string text = to_string(driver::forms_of(graph, cpu).lowered.module);
    return text.find("shuffle(") != std::string::npos;
  };
  EXPECT_TRUE(is_shuffled(DType::U8, {256, 256}, {1, 0}));
  EXPECT_TRUE(is_shuffled(DType::F32, {3, 256}, {1, 0}));
}

INSTANTIATE_TEST_SUITE_P(, Shuffles, ::testing::Values("cpu", "cpu:x86-64-v3", "cpu:aarch64"));

}  // namespace
}  // namespace plait::testing
