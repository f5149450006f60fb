// Fusing by index equations: how they simplify and are solved, and what a plan must keep to.
#include "fuse/gpu/equations.hpp"

#include <gmock/gmock.h>

#include "base/support.hpp"
#include "compile/harness.hpp"
#include "fuse/cpu/bounds.hpp"
#include "fuse/cpu/tilings.hpp"
#include "fuse/gpu/nest.hpp"
#include "fuse/trainium/fuse.hpp"
#include "ops/ops.hpp"
#include "optimize/optimize.hpp"
#include "plait/error.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using fuse::Plan;
using fuse::Stage;
using fuse::Stages;
using ::testing::HasSubstr;

class Equations : public ::testing::Test, public GraphBuilder {
 protected:
  Exprs axes_over(const Shape& shape) const {
    return mapped(shape, [&](Expr size) { return context().axis(size); });
  }
  static Tensor add(Tensor a, Tensor b) { return ops::map(a, b, std::plus<>()); }
  static Tensor slow(Tensor x) {
    return ops::map(x, [](Expr v) { return erf(exp(v)); });
  }

  /// The last is the result.
  static Stages stages_of(const std::vector<Tensor>& tensors) {
    Stages stages = mapped(tensors, [](Tensor tensor) {
      return Stage{tensor, std::vector<fuse::Span>(tensor.rank())};
    });
    stages.back().is_result = true;
    return stages;
  }

  const Expr n = symbol("n");
  const Tensor x = input({40, 40});
};

TEST_F(Equations, AReshapeCancelsInEachRunOfEqualSize) {
  const Exprs i = axes_over({n, 2, 3, 35});
  const Exprs found = unflatten(flatten(i, {n, 2, 3, 35}), {n, 6, 5, 7});
  EXPECT_EQ(found, (Exprs{i[0], 3 * i[1] + i[2], i[3] / 7, i[3] % 7}));
}

TEST_F(Equations, NestedPositionsMerge) {
  const Exprs i = axes_over({4, n, 5});
  EXPECT_EQ(flatten({flatten({i[0], i[1]}, {4, n}), i[2]}, {4 * n, 5}), flatten(i, {4, n, 5}));
}

TEST_F(Equations, ABroadcastIsDecidedWhereItsSizeIsKnown) {
  const Shape to{7, 7, 7};
  const Exprs i = axes_over(to);
  const Exprs found = ops::broadcast_indices({1, 7, n}, to, i);
  EXPECT_EQ(ops::take(found, 2), (Exprs{0, i[1]}));
  EXPECT_EQ(substitute(found[2], {{n, 1}}), Expr(0));
  EXPECT_EQ(substitute(found[2], {{n, 7}}), i[2]);
}

TEST_F(Equations, AreSolvedThroughTransposesAndReshapes) {
  const Shape shape{n, 12};
  const Exprs at = axes_over(shape);
  const Exprs i = axes_over({4, n, 3});
  const Exprs subscripts{i[1], 4 * i[2] + i[0]};
  const Substitution found = fuse::solve(subscripts, at, shape, i);
  EXPECT_EQ(mapped(i, [&](Expr axis) { return found.at(axis); }),
            (Exprs{at[1] % 4, at[0], at[1] / 4}));
  EXPECT_TRUE(fuse::covers_once(subscripts, shape, i));
  EXPECT_FALSE(fuse::covers_once({i[1], i[2] + i[0]}, shape, i));
}

TEST_F(Equations, ARowSumIsInsideTheLoopOfItsRowAndItsReadersAfterIt) {
  const Tensor powers = slow(input({n, 100}));
  const Tensor total = define(context(), {n}, [&](const Exprs& i) {
    return reduce(context(), Op::Add, {100}, [&](const Exprs& k) { return powers({i[0], k[0]}); });
  });
  const Tensor shares =
      define(context(), {n, 100}, [&](const Exprs& i) { return powers(i) / total({i[0]}); });

  const fuse::Nest nest = fuse::nest_of(stages_of({powers, total, shares})).value();
  EXPECT_EQ(mapped(nest.axes, extent_of), Exprs{n});
  EXPECT_EQ(mapped(nest.inner, extent_of), Exprs{100});
  ASSERT_EQ(nest.folds.size(), 1);
  ASSERT_EQ(nest.writes.size(), 1);
  EXPECT_EQ(nest.writes[0].indices, (Exprs{nest.axes[0], nest.inner[0]}));
  EXPECT_EQ(nest.writes[0].value, nest.folds[0].reduction.values[0] / nest.folds[0].results[0]);

  Stages stages = stages_of({powers, total, shares});
  fuse::infer_spans(stages);
  const auto region = [](const Stage& stage) {
    return join(stage.spans, " ", [](const fuse::Span& span) { return to_string(span); });
  };
  EXPECT_THAT(mapped(stages, region), ::testing::ElementsAre("t0 :", "t0", "t0 t1"));
}

TEST_F(Equations, ANestHasOnlyStagesThatItsAnchorReaches) {
  const Tensor first = slow(x);
  EXPECT_TRUE(fuse::nest_of(stages_of({first, slow(first)})));
  EXPECT_FALSE(fuse::nest_of(stages_of({first, slow(input({40, 40}))})));
}

TEST_F(Equations, ATensorReadInTwoPlacesIsWholeOrStaysApart) {
  const Tensor first = slow(x);
  const Tensor symmetric =
      define(context(), x.shape(), [&](const Exprs& i) { return first(i) + first({i[1], i[0]}); });
  Stages stages = stages_of({first, symmetric});
  EXPECT_FALSE(fuse::nest_of(stages));
  EXPECT_EQ(fuse::fuse_for_trainium(finish({symmetric})).kernels.size(), 2);
  fuse::infer_spans(stages);
  EXPECT_EQ(stages[0].spans, std::vector<fuse::Span>(2));
}

class Inlining : public Equations {
 protected:
  /// How many formulas compute an error function, afterwards.
  int64_t evaluations(const std::vector<Tensor>& outputs) {
    graph = optimize::inline_maps(optimize::normalize(finish(outputs)));
    return std::ranges::count_if(graph.tensors(), [](Tensor tensor) {
      return tensor.kind() == TensorKind::Compute && !find_all(tensor.body(), Op::Erf).empty();
    });
  }

  const Tensor costly = slow(x);
  Graph graph;
};

TEST_F(Inlining, DropsATensorThatIsReadOnce) {
  EXPECT_EQ(evaluations({add(costly, x)}), 1);
  EXPECT_EQ(graph.tensors().size(), 2);
}

TEST_F(Inlining, DoesNotRepeatWorkForSeveralReaders) {
  EXPECT_EQ(evaluations({add(costly, x), ops::sum(costly, {1})}), 1);
}

TEST_F(Inlining, DoesNotMoveWorkIntoAFurtherLoop) {
  EXPECT_EQ(evaluations({add(costly, input({9, 40, 40}))}), 1);
  EXPECT_TRUE(find_all(graph.outputs[0].tensor.body(), Op::Erf).empty());
}

TEST_F(Inlining, KeepsAnOutput) {
  EXPECT_EQ(evaluations({costly, add(costly, x)}), 1);
  EXPECT_EQ(graph.outputs[0].tensor.body().op(), Op::Erf);
}

/// Three maps in a row, of which the last reads the first too.
class Plans : public Equations {
 protected:
  static fuse::Kernel kernel(const std::vector<Tensor>& tensors) {
    return {stages_of(tensors),
            std::make_shared<fuse::Tilings>(std::vector<fuse::SizeCase>{{boolean(true)}})};
  }
  void expect_refused(std::vector<fuse::Kernel> kernels, const char* why) const {
    const Plan plan{graph, std::move(kernels)};
    EXPECT_THAT([&] { verify(plan); }, ::testing::ThrowsMessage<InternalError>(HasSubstr(why)));
  }

  const Tensor a = slow(x), b = slow(a), c = add(a, b);
  const Graph graph = finish({c});
};

TEST_F(Plans, KeepWhatAnotherKernelReadsAndNeverSurroundOne) {
  const fuse::Groups groups(graph);
  const auto results = [&](const std::vector<int>& ids) {
    return mapped(groups.joined(ids).value(), [](const Stage& stage) { return stage.is_result; });
  };
  EXPECT_EQ(results({a.id(), b.id(), c.id()}), (std::vector{false, false, true}));
  EXPECT_EQ(results({a.id(), b.id()}), (std::vector{true, true}));
  EXPECT_FALSE(groups.joined({a.id(), c.id()}));
}

TEST_F(Plans, WriteEachElementOnceAndBeforeItIsRead) {
  EXPECT_NO_THROW(verify(Plan{graph, {kernel({a}), kernel({b, c})}}));
  expect_refused({kernel({b, a, c})}, "before it is computed");
  expect_refused({kernel({a, b}), kernel({c})}, "before it is computed");
  expect_refused({kernel({a}), kernel({a}), kernel({b, c})}, "is computed twice");
  expect_refused({kernel({a, b})}, "is not computed");
  fuse::Kernel with_halo = kernel({a, b, c});
  with_halo.stages.back().spans[0] = {.axis = 0, .high = 1};
  expect_refused({with_halo}, "overlap");
}

}  // namespace
}  // namespace plait::testing
