// Branches, loops and sizes that depend on data, compiled and evaluated.
#include <gmock/gmock.h>

#include "compile/harness.hpp"
#include "interpret/interpret.hpp"
#include "ir/operation.hpp"
#include "ops/ops.hpp"

namespace plait::testing {
namespace {

using namespace ir;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Control : public ::testing::Test, public GraphBuilder {
 protected:
  void expect_match(const Tensors& outputs) {
    EXPECT_TRUE(matches_evaluator(finish(outputs), host_like(), lengths));
  }

  static Tensor add(Tensor a, Tensor b) { return ops::map(a, b, std::plus<>()); }
  static Tensor squash(Tensor x) {
    return ops::map(x, [](Expr v) { return tanh(v * 0.25); });
  }
  Tensor row(Tensor x, Expr index) const {
    return define(context(), {x.dim(1)}, [&](const Exprs& i) { return x({index, i[0]}); });
  }
  Tensor ramp(Expr size) const {
    return define(context(), {size}, [](const Exprs& i) { return cast(DType::F32, i[0]); });
  }
  Expr positives_in(Tensor x) const {
    const Tensor flags = ops::map(x, [](Expr v) { return cast(DType::I64, v > 0.0); });
    return read_sizes(ops::sum(flags, {0}), "count", 8)[0];
  }

  Expr n = symbol("n");
  Tensor binds_n = input({n});
  std::vector<Sizes> lengths{{{"n", 5}}, {{"n", 0}}, {{"n", 1}}, {{"n", 70}}};
};

TEST_F(Control, ASizeIsReadFromData) {
  const Tensor x = squash(input({n}));
  const Tensor y = ramp(positives_in(x) * 3);
  expect_match({y, add(ops::sum(y, {0}), x)});
}

TEST_F(Control, AFactAboutASizeThatIsReadIsCheckedWhenItIs) {
  const Expr count = positives_in(input({n}));
  context().require(eq(count, n), "not all are positive");
  const Graph graph = finish({ramp(count)});
  EXPECT_THAT([&] { (void)matches_evaluator(graph, host_like(), {{{"n", 70}}}); },
              ThrowsMessage<InputError>(HasSubstr("not all are positive")));
}

TEST_F(Control, BranchesCaptureAndMayDifferInSize) {
  const Tensor x = input({n});
  const Tensor outer = squash(x);
  const Tensors chosen = branch(
      context(), ops::sum(x, {0})({0}) > 0.0, [&] { return Tensors{outer, x}; },
      [&] {
        const Tensors inner = branch(
            context(), n < 3, [&] { return Tensors{ramp(7)}; },
            [&] { return Tensors{ops::concatenate({outer, x}, 0)}; });
        return Tensors{inner[0], add(x, outer)};
      });
  expect_match({squash(chosen[0]), chosen[1]});
}

TEST_F(Control, WhatABranchRequiresHoldsOnlyThere) {
  const Tensor x = input({n});
  const Tensors chosen = branch(
      context(), eq(n, 5), [&] { return Tensors{ops::reshape(x, {5})}; },
      [&] { return Tensors{squash(x)}; });
  expect_match({chosen[0], add(x, ramp(n))});
}

TEST_F(Control, ABranchThatIsWrongFailsOnlyTheRunsThatTakeIt) {
  const Tensor x = input({n});
  const Graph graph = finish(branch(
      context(), n < 10, [&] { return Tensors{squash(x)}; },
      [&] { return Tensors{add(ramp(2), ramp(3))}; }));
  EXPECT_TRUE(matches_evaluator(graph, host_like(), {{{"n", 5}}}));
  EXPECT_THROW((void)matches_evaluator(graph, host_like(), {{{"n", 12}}}), InputError);
}

TEST_F(Control, ARecurrenceCarriesStateAndStacksSlices) {
  const Tensor steps = input({n, 24});
  const Tensor w = weights({24, 24});
  expect_match(
      loop(context(), n, {squash(input({24})), input({24})}, [&](Expr i, const Tensors& state) {
        const Tensor next = squash(add(ops::matmul(state[0], w), add(row(steps, i), state[1])));
        return Iteration{{next, state[0]}, {next, ops::sum(next, {0})}};
      }));
}

TEST_F(Control, StateMayGrowAndALoopMayStop) {
  const Tensors last = loop(context(), n, {input({2})}, [&](Expr i, const Tensors& state) {
    const Tensor longer = ops::concatenate({squash(state[0]), ramp(i + 1)}, 0);
    return Iteration{.next = {longer}, .proceed = ops::sum(longer, {0})({0}) < 40.0};
  });
  expect_match({last[0], ops::sum(last[0], {0})});
}

TEST_F(Control, TheStateOfALoopThatNeverRunsOutlivesLaterBuffers) {
  const Tensor first = ops::softmax(input({4, 300}), {0});
  const Tensors last = loop(context(), n, {first}, [&](Expr, const Tensors& state) {
    return Iteration{loop(context(), 2, state, [&](Expr, const Tensors& inner) {
      return Iteration{{squash(inner[0])}};
    })};
  });
  Tensor other = input({4, 300});
  for (int layer = 0; layer < 3; ++layer) other = squash(ops::matmul(other, weights({300, 300})));
  expect_match({add(last[0], other)});
}

TEST_F(Control, TheEvaluatorCountsWithALoop) {
  const Tensors last = loop(context(), 5, {ramp(2)}, [&](Expr i, const Tensors& state) {
    return Iteration{{ops::map(state[0], [&](Expr v) { return v * 2.0 + cast(DType::F32, i); })}};
  });
  const Array result = interpret::evaluate(finish(last), {Array(DType::F32, {0})})[0];
  EXPECT_EQ(result.real_at(0), 26);
  EXPECT_EQ(result.real_at(1), 58);
}

}  // namespace
}  // namespace plait::testing
