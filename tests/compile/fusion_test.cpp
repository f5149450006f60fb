// The structure of compiled programs: what shares a kernel, and what its loops hold.
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "compile/harness.hpp"
#include "driver/compile/pipeline.hpp"
#include "fuse/cpu/tilings.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "lower/legalize.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using ::testing::HasSubstr;

class Fusion : public ::testing::Test, public GraphBuilder {
 protected:
  /// Fixed, so that the decisions do not depend on the machine that runs the tests.
  target::Cpu cpu = host_like("cpu:x86-64-v3");
  const std::vector<Sizes> some_rows{{{"rows", 0}}, {{"rows", 1}}, {{"rows", 7}}, {{"rows", 130}}};

  driver::Forms forms_of(const Graph& graph) const {
    return driver::translate(optimize::separate_weights(driver::optimized(graph, cpu)).main, cpu);
  }

  void expect_one_kernel(Tensor output, const std::vector<Sizes>& sizes = {{}}) {
    graph = finish({output});
    forms = forms_of(graph);
    EXPECT_EQ(forms.plan.kernels.size(), 1) << fuse::to_string(forms.plan);
    EXPECT_TRUE(matches_evaluator(graph, cpu, sizes));
  }

  static Tensor add(Tensor a, Tensor b) { return ops::map(a, b, std::plus<>()); }
  static Tensor multiply(Tensor a, Tensor b) { return ops::map(a, b, std::multiplies<>()); }
  static Tensor root_mean_square(Tensor x) {
    return ops::map(ops::mean(multiply(x, x), {-1}), [](Expr m) { return sqrt(m + 1e-5); });
  }

  Tensor conv(Tensor x, int64_t channels, int64_t size, int64_t stride, int64_t groups) {
    const ops::Window window{.size = {size, size},
                             .strides = {stride, stride},
                             .dilations = {1, 1},
                             .padding = {{size / 2, size / 2}, {size / 2, size / 2}}};
    return ops::conv(x, weights({channels, x.dim(1).bits() / groups, size, size}), window, groups);
  }

  Graph graph;
  driver::Forms forms;
};

TEST_F(Fusion, SoftmaxIsOneKernel) {
  expect_one_kernel(ops::softmax(input({symbol("rows"), 1000}), {-1}), some_rows);
}

TEST_F(Fusion, SoftmaxOfSymbolicWidthIsOneKernel) {
  expect_one_kernel(ops::softmax(input({64, symbol("rows")}), {-1}), some_rows);
}

TEST_F(Fusion, LayerNormWrittenOutIsOneKernel) {
  const Tensor x = input({symbol("rows"), 768});
  const Tensor centred = ops::map(x, ops::mean(x, {-1}), std::minus<>());
  const Tensor unit = ops::map(centred, root_mean_square(centred), std::divides<>());
  expect_one_kernel(add(multiply(unit, weights({768})), weights({768})), some_rows);
}

TEST_F(Fusion, RmsNormWrittenOutIsOneKernel) {
  const Tensor x = input({symbol("rows"), 577});
  expect_one_kernel(multiply(ops::map(x, root_mean_square(x), std::divides<>()), weights({577})),
                    some_rows);
}

TEST_F(Fusion, MatmulBiasGeluResidualIsOneKernel) {
  const Expr rows = symbol("rows");
  const Tensor y = add(ops::matmul(input({rows, 384}), weights({384, 1000})), weights({1000}));
  const Tensor gate = ops::map(ops::map(y, [](Expr v) { return erf(v / 1.4142135); }),
                               [](Expr v) { return v + 1.0; });
  const Tensor gelu = ops::map(multiply(y, gate), [](Expr v) { return v * 0.5; });
  expect_one_kernel(add(gelu, input({rows, 1000})), some_rows);
}

TEST_F(Fusion, PointwiseIntoPaddedDepthwiseIsOneKernelWithTileSizedTemporaries) {
  const Tensor wide = ops::map(conv(input({1, 16, 112, 112}), 96, 1, 1, 1),
                               [](Expr v) { return clamp(v, 0.0, 6.0); });
  expect_one_kernel(ops::transpose(conv(wide, 96, 3, 2, 96), {0, 2, 3, 1}));

  int64_t scratch_bytes = 0;
  walk(forms.schedule.main.steps[0].body, [&](const Stmt& stmt) {
    if (const auto* allocation = std::get_if<Allocate>(&stmt))
      scratch_bytes += hinted(allocation->count) * size_of(allocation->pointer.dtype());
  });
  EXPECT_GT(scratch_bytes, 0);
  EXPECT_LT(scratch_bytes, cpu.l2_bytes);  // The tensor between the two is 4.8 MB.
}

TEST_F(Fusion, AGroupedConvolutionTakesItsOwnChannelsFromAPointwiseOne) {
  const Tensor wide = conv(input({1, 256, 7, 7}), 512, 1, 1, 1);
  const Tensor grouped = ops::map(conv(wide, 512, 3, 1, 32), [](Expr v) { return max(v, 0.0); });
  expect_one_kernel(ops::transpose(grouped, {0, 2, 3, 1}));
  EXPECT_TRUE(forms.plan.kernels[0].stages[0].spans.back().is_exact());
}

TEST_F(Fusion, AGroupThatIsCutShortStillGetsAllItsChannels) {
  const Tensor wide = conv(input({1, 256, 7, 7}), 512, 1, 1, 1);
  const Tensor all = ops::transpose(conv(wide, 512, 3, 1, 32), {0, 2, 3, 1});
  graph = finish({ops::slice(all, {{.axis = 3, .start = 0, .stop = 500}})});
  EXPECT_TRUE(matches_evaluator(graph, cpu));
}

TEST_F(Fusion, FewColumnsAreInterleavedToFillTheVectors) {
  std::vector<Tensor> outputs;
  for (int64_t each : {4, 8, 16})
    outputs.push_back(conv(input({1, 32, 5, 6}), 32, 3, 1, 32 / each));
  // The longer sum takes several passes.
  for (int64_t columns : {5, 12, 23}) {
    for (int64_t depth : {34, 2000})
      outputs.push_back(ops::matmul(input({symbol("rows"), depth}), weights({depth, columns})));
  }
  graph = finish(outputs);
  for (const char* name : {"cpu:x86-64-v3", "cpu:x86-64-v4"}) {
    SCOPED_TRACE(name);
    cpu = host_like(name);
    std::set<int> lanes;
    for (const fuse::Kernel& kernel : forms_of(graph).plan.kernels) {
      for (const fuse::Stage& stage : kernel.stages) {
        const auto c = as_packed(stage.tensor);
        if (c && c->layout == Packing::Layout::Lanes) lanes.insert(c->group);
      }
    }
    EXPECT_THAT(lanes, ::testing::ElementsAre(2, 4));
    EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
  }
}

TEST_F(Fusion, AttentionIsOneKernel) {
  const Shape heads{1, 12, symbol("rows"), 64};
  const Tensor scores = ops::matmul(input(heads), ops::transpose(input(heads), {0, 1, 3, 2}));
  expect_one_kernel(ops::matmul(ops::softmax(scores, {-1}), input(heads)), some_rows);
}

TEST_F(Fusion, AttentionOverNarrowInterleavedHeadsIsOneKernel) {
  const Shape shape{symbol("batch", 1), symbol("rows"), 12, 32};
  const auto heads = [&] { return ops::transpose(input(shape), {0, 2, 1, 3}); };
  const Tensor scores = ops::matmul(heads(), ops::transpose(heads(), {0, 1, 3, 2}));
  const Tensor masked = add(scores, input({shape[0], 1, 1, shape[1]}));
  const Tensor mixed = ops::matmul(ops::softmax(masked, {-1}), heads());
  expect_one_kernel(ops::transpose(mixed, {0, 2, 1, 3}),
                    {{{"batch", 2}, {"rows", 3}}, {{"batch", 1}, {"rows", 37}}});
}

TEST_F(Fusion, AKernelMayHaveSeveralResults) {
  const Shape shape{symbol("rows"), 768};
  const Tensor total = add(input(shape), input(shape));
  graph = finish({total, ops::standardize(total, {-1}, 1e-5).value});
  EXPECT_EQ(forms_of(graph).plan.kernels.size(), 1);
  EXPECT_TRUE(matches_evaluator(graph, cpu, some_rows));
}

TEST_F(Fusion, UnrelatedSizesGetASizeCaseForEachWayToBroadcast) {
  expect_one_kernel(add(input({3, symbol("a")}), input({3, symbol("b")})),
                    {{{"a", 20}, {"b", 20}}, {{"a", 1}, {"b", 20}}, {{"a", 0}, {"b", 1}}});
  // Neither operand broadcasts, one does, the other does, or whatever is left.
  EXPECT_EQ(driver::launches_of(forms.lowered.module).size(), 4);
}

TEST_F(Fusion, TilesForFewRowsNeedNoCodeOfTheirOwn) {
  const Tensor y = ops::matmul(input({symbol("rows", 512), 64}), input({64, 256}));
  expect_one_kernel(ops::map(y, [](Expr v) { return v + 1.0; }), some_rows);
  EXPECT_EQ(forms.plan.kernels[0].solved_as<fuse::Tilings>()->cases.size(), 2);
  EXPECT_EQ(driver::launches_of(forms.lowered.module).size(), 1);
}

TEST_F(Fusion, ConvolutionsWriteStraightIntoTheirConcatenation) {
  const Tensor x = input({1, 32, 28, 28});
  const auto branch = [&](int64_t channels) {
    return ops::map(conv(x, channels, 1, 1, 1), [](Expr v) { return max(v, 0.0); });
  };
  const Tensor both = ops::concatenate({branch(64), branch(48)}, 1);
  expect_one_kernel(ops::transpose(both, {0, 2, 3, 1}));
  EXPECT_EQ(std::ranges::count(forms.plan.kernels[0].stages, true, &fuse::Stage::is_result), 1);
}

TEST_F(Fusion, ATableOfAllPairsIsTakenInBlocksOfRowsAndColumns) {
  const Expr depth = symbol("depth");
  const Tensor gaps =
      ops::map(input({symbol("rows"), 1, depth}), input({1, symbol("columns"), depth}),
               [](Expr a, Expr b) { return abs(a - b); });
  graph = finish({ops::sum(gaps, {2}), ops::reduce(gaps, Op::Max, {2})});
  EXPECT_TRUE(matches_evaluator(graph, cpu,
                                {{{"rows", 11}, {"columns", 29}, {"depth", 600}},
                                 {{"rows", 1}, {"columns", 3}, {"depth", 1}},
                                 {{"rows", 0}, {"columns", 9}, {"depth", 5}}}));
  size_t most_sums = 0;
  walk(forms_of(graph).schedule.main.steps.back().body, [&](const Stmt& stmt) {
    if (const auto* update = std::get_if<Assign>(&stmt))
      most_sums = std::max(most_sums, update->vars.size());
  });
  EXPECT_EQ(most_sums, 8);
}

TEST_F(Fusion, RowsThatMeetOneVectorAreFoldedTogether) {
  const Expr depth = symbol("depth");
  graph = finish({ops::matmul(input({symbol("rows"), depth}), input({depth, 1}))});
  for (const char* name : {"cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64"}) {
    EXPECT_TRUE(matches_evaluator(graph, host_like(name),
                                  {{{"rows", 11}, {"depth", 5003}},
                                   {{"rows", 8}, {"depth", 3}},
                                   {{"rows", 5}, {"depth", 0}}}));
  }
  EXPECT_THAT(to_string(forms_of(graph).lowered.module), HasSubstr("[lane4"));
}

TEST_F(Fusion, SlowMapsCoverRowsOfAnyLength) {
  const auto gated = [](Tensor x) { return ops::map(x, [](Expr v) { return v * erf(v); }); };
  EXPECT_TRUE(matches_evaluator(finish({gated(input({symbol("rows")})), gated(input({3, 64}))}),
                                cpu,
                                {{{"rows", 7}}, {{"rows", 16}}, {{"rows", 27}}, {{"rows", 130}}}));
}

TEST_F(Fusion, EqualLayersShareCodeAndMemory) {
  Tensor x = input({16, 512});
  for (int layer = 0; layer < 12; ++layer)
    x = ops::map(ops::matmul(x, weights({512, 512})), [](Expr v) { return tanh(v); });
  const Module module = forms_of(finish({x})).lowered.module;
  const auto count = [&](Function::Kind kind) {
    return std::ranges::count(module.functions, kind, &Function::kind);
  };
  EXPECT_EQ(driver::launches_of(module).size(), 12);
  EXPECT_EQ(count(Function::Kind::Device), 1);
  // A register tile, and what decodes these weights from 16 bits.
  EXPECT_EQ(count(Function::Kind::Shared), 2);
  const std::string host = to_string(module.functions[0]);
  EXPECT_THAT(host, HasSubstr("let slot.1:"));
  EXPECT_THAT(host, ::testing::Not(HasSubstr("let slot.2:")));
}

TEST_F(Fusion, LongSumsAreAddedInBlocks) {
  const auto tenths = [&](const Shape& shape) {
    return ops::map(input(shape), [](Expr v) { return abs(v) + 0.1; });
  };
  EXPECT_TRUE(matches_evaluator(
      finish({ops::sum(tenths({1 << 23}), {0}), ops::sum(tenths({1 << 20, 8}), {0})}), cpu));
}

/// The instructions of each innermost loop that has at least `fewest` multiply-adds.
std::vector<std::string> multiply_add_loops(const std::string& assembly, int fewest) {
  std::vector<std::string> loops;
  std::string loop;
  int multiply_adds = -1;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("Inner Loop Header") != std::string::npos) {
      loop.clear();
      multiply_adds = 0;
    }
    if (multiply_adds < 0) continue;
    loop += line + "\n";
    multiply_adds += line.starts_with("\tvfmadd") || line.starts_with("\tfmla") ? 1 : 0;
    const bool jumps =
        line.starts_with("\tj") || line.starts_with("\tb.") || line.starts_with("\tcb");
    if (jumps && multiply_adds >= fewest) loops.push_back(loop);
    if (jumps) multiply_adds = -1;
  }
  return loops;
}

class InnerLoops : public Fusion {
 protected:
  /// Checks those of the tallest tiles that take at least `steps` steps, for each kind of CPU.
  void for_each_loop(Tensor output, int steps,
                     const std::function<void(const std::string& loop, int fewest)>& check) {
    graph = finish({output});
    for (const char* name : {"cpu", "cpu:x86-64-v3", "cpu:x86-64-v4", "cpu:aarch64"}) {
      SCOPED_TRACE(name);
      cpu = target::find_cpu(name);
      Module module = forms_of(graph).lowered.module;
      lower::legalize(module, cpu);
      const target::ProductInstruction& product = target::plain_product(cpu, DType::F32);
      const int vectors = target::tile_vectors(cpu, product, output.dim(1).bits());
      const int fewest = steps * vectors * target::tile_rows(cpu, product, vectors);
      const std::vector<std::string> loops =
          multiply_add_loops(codegen::emit_assembly(module, cpu), fewest);
      EXPECT_FALSE(loops.empty());
      for (const std::string& loop : loops) check(loop, fewest);
    }
  }
};

TEST_F(InnerLoops, OfAMatmulDoNotSpill) {
  const Tensor product = ops::matmul(input({1024, 1024}), weights({1024, 1024}));
  for_each_loop(product, 4, [](const std::string& loop, int) {
    for (const char* mark : {"Spill", "Reload", "%rsp", "[sp"})
      EXPECT_THAT(loop, ::testing::Not(HasSubstr(mark)));
  });
}

TEST_F(InnerLoops, OverAWindowsRowSeldomSpill) {
  for_each_loop(conv(input({1, 3, 64, 64}), 64, 7, 2, 1), 7,
                [](const std::string& loop, int multiply_adds) {
                  int spills = 0;
                  for (size_t at = 0; (at = loop.find("Spill", at + 1)) != std::string::npos;)
                    ++spills;
                  EXPECT_LT(spills, multiply_adds / 20) << loop;
                });
}

TEST_F(Fusion, RowsThatSeveralStagesReadStayInTheCache) {
  constexpr int64_t kColumns = 50'000;
  cpu.threads = 1;
  forms = forms_of(finish({ops::log_softmax(input({128, kColumns}), {1})}));
  ASSERT_EQ(forms.plan.kernels.size(), 1);
  const target::Tiling& tiling = forms.plan.kernels[0].solved_as<fuse::Tilings>()->cases[0].tiling;
  EXPECT_LE(tiling.sizes[0], cpu.l2_bytes / (kColumns * size_of(DType::F32)));
}

}  // namespace
}  // namespace plait::testing
