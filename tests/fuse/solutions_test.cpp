// What the fusers hand to their schedulers, and what the schedulers hand on.
#include <gmock/gmock.h>

#include "base/error.hpp"
#include "compile/harness.hpp"
#include "driver/compile/pipeline.hpp"
#include "fuse/gpu/strands.hpp"
#include "fuse/trainium/formula.hpp"
#include "ir/verify.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Solutions : public ::testing::Test, public GraphBuilder {
 protected:
  driver::Forms forms_for(const char* target) {
    return driver::forms_of(graph, driver::target_for({.target = target}));
  }

  /// Of the softmax's one kernel.
  template <class Solution, class Damage>
  static void expect_refused(fuse::Plan plan, Damage damage, const char* why) {
    const auto solution = std::make_shared<Solution>(*plan.kernels.at(0).solved_as<Solution>());
    damage(*solution, plan.kernels[0].stages.front().tensor);
    plan.kernels[0].solution = solution;
    EXPECT_THAT([&] { verify(plan); }, ThrowsMessage<InternalError>(HasSubstr(why)));
  }

  const Graph graph = finish({ops::softmax(input({40, 100}), {1})});
};

TEST_F(Solutions, OfAGpuWriteEachResultOnceFromValuesThatExist) {
  using fuse::Strands;
  const fuse::Plan plan = forms_for("cuda:sm_80").plan;
  const auto refuses = [&](auto damage, const char* why) {
    expect_refused<Strands>(
        plan, [&](Strands& s, Tensor stage) { damage(s.all[0].nest, stage); }, why);
  };
  refuses([](fuse::Nest& n, Tensor) { n.writes.clear(); }, "is written 0 times");
  refuses([](fuse::Nest& n, Tensor) { n.writes.push_back(n.writes[0]); }, "is written 2 times");
  refuses([](fuse::Nest& n, Tensor) { std::swap(n.folds[0], n.folds[1]); }, "has no value");
  refuses([](fuse::Nest& n, Tensor) { n.writes[0].is_wide = false; }, "has no value");
  refuses([](fuse::Nest& n, Tensor stage) { n.writes[0].value = stage(n.axes); }, "own stage");
  refuses([&](fuse::Nest& n, Tensor) { n.axes.push_back(context().axis(2)); }, "for each point");
  refuses([](fuse::Nest& n, Tensor) { n.is_attention = true; }, "no schedule");
}

TEST_F(Solutions, OfTrainiumAreOneClosedFormula) {
  using fuse::Formula;
  const fuse::Plan plan = forms_for("nki").plan;
  expect_refused<Formula>(plan, [](Formula& f, Tensor) { f.axes.pop_back(); }, "not of its type");
  expect_refused<Formula>(
      plan, [&](Formula& f, Tensor) { f.axes[0] = context().axis(40); }, "no loop");
  expect_refused<Formula>(
      plan, [](Formula& f, Tensor stage) { f.value = stage(Exprs{f.axes[0]}); }, "own stage");
}

TEST_F(Solutions, BecomeOneStepAndOnePointerForEachResult) {
  const ir::Schedule schedule = forms_for("cpu").schedule;
  const auto refuses = [&](auto damage, const char* why) {
    ir::Schedule damaged = schedule;
    damage(damaged);
    EXPECT_THAT([&] { verify(damaged); }, ThrowsMessage<InternalError>(HasSubstr(why)));
  };
  refuses([](ir::Schedule& s) { s.pointers.clear(); }, "no pointer");
  refuses([](ir::Schedule& s) { s.main.steps.push_back(s.main.steps[0]); }, "two steps");
  refuses([](ir::Schedule& s) { s.main.steps[0].regions.emplace_back(); }, "wrong bodies");
  refuses([](ir::Schedule& s) { s.main.steps.clear(); }, "no step for the output");
}

}  // namespace
}  // namespace plait::testing
