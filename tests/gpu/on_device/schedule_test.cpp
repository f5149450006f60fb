#include <gmock/gmock.h>

#include "base/support.hpp"
#include "compile/random_graph.hpp"
#include "gpu/on_device/device.hpp"
#include "gpu/on_device/schedule_cases.hpp"
#include "ir/print.hpp"

namespace plait::testing {
namespace {

class Schedule : public ::testing::TestWithParam<ScheduleCase> {
 protected:
  Schedule() { target.gpu->policy.precision = GetParam().precision; }

  GraphBuilder builder;
  const ir::Graph graph = builder.finish(GetParam().outputs(builder));
  target::Target target = device_target(GetParam().units);
};

TEST_P(Schedule, MatchesTheEvaluator) {
  const driver::Compilation compiled = driver::compile_graph(graph, target);
  EXPECT_EQ(compiled.forms.plan.kernels.size(), GetParam().kernels)
      << fuse::to_string(compiled.forms.plan);
  EXPECT_TRUE(matches_evaluator(graph, compiled, target, GetParam().sizes, GetParam().tolerance));
}

std::vector<ScheduleCase> cases_where(bool is_rounded) {
  return filtered(schedule_cases(), [&](const ScheduleCase& c) {
    return (c.precision != target::Precision::Full) == is_rounded;
  });
}

INSTANTIATE_TEST_SUITE_P(Full, Schedule, ::testing::ValuesIn(cases_where(false)),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rounded, Schedule, ::testing::ValuesIn(cases_where(true)),
                         ::testing::PrintToStringParamName());

/// The two ways in which NVIDIA's other architectures multiply.
class WithoutWgmma : public Schedule {};

TEST_P(WithoutWgmma, TheirOwnTilesMatchTheEvaluator) {
  target.gpu->tuning.wgmma_tiles.clear();
  EXPECT_TRUE(matches_evaluator(graph, driver::compile_graph(graph, target), target,
                                GetParam().sizes, GetParam().tolerance));
}

TEST_P(WithoutWgmma, HoppersTextMatchesTheEvaluator) {
  driver::Compilation compiled = driver::compile_graph(graph, target);
  compiled.artifact.device->sources.prelude.insert(0, "#undef __CUDA_ARCH_FEAT_SM90_ALL\n");
  EXPECT_TRUE(matches_evaluator(graph, compiled, target, GetParam().sizes, GetParam().tolerance));
}

INSTANTIATE_TEST_SUITE_P(Rounded, WithoutWgmma,
                         ::testing::ValuesIn(filtered(cases_where(true),
                                                      [](const ScheduleCase& c) {
                                                        return c.name.find("Tiles") !=
                                                                   std::string::npos &&
                                                               c.precision !=
                                                                   target::Precision::Tf32;
                                                      })),
                         ::testing::PrintToStringParamName());

size_t remove_barriers(ir::Block& block) {
  size_t removed = std::erase_if(
      block, [](const ir::Stmt& stmt) { return std::holds_alternative<ir::Barrier>(stmt); });
  for (ir::Stmt& stmt : block) {
    for (ir::Block* inner : blocks_of(stmt)) removed += remove_barriers(*inner);
  }
  return removed;
}

/// These are run apart, by a test that expects the race to be noticed.
class WithoutBarriers : public Schedule {};

TEST_P(WithoutBarriers, DISABLED_MatchesTheEvaluator) {
  driver::Compilation compiled = driver::compile_graph(graph, target);
  size_t removed = 0;
  for (ir::Function& function : compiled.forms.lowered.module.functions)
    removed += remove_barriers(function.body);
  ASSERT_GT(removed, 0);
  const std::vector<driver::Weight> weights = compiled.artifact.weights;
  compiled.artifact = driver::generate(compiled.forms, target);
  compiled.artifact.weights = weights;
  EXPECT_TRUE(matches_evaluator(graph, compiled, target, GetParam().sizes));
}

INSTANTIATE_TEST_SUITE_P(, WithoutBarriers, ::testing::ValuesIn(cases_where(false)),
                         ::testing::PrintToStringParamName());

TEST(Property, RandomGraphsMatchTheEvaluator) {
  for_each_seed(6, random_graph,
                [](uint64_t seed) { return device_target(seed % 2 == 0 ? 1 : 64); });
}

}  // namespace
}  // namespace plait::testing
