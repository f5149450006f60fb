// Scatters, scans and sorts on GPUs, at sizes that reach each of their cases. Floats are sums of
// eighths, which no order rounds, so results must be exact.
#include <gtest/gtest.h>

#include <cmath>

#include "compile/harness.hpp"
#include "gpu/on_device/device.hpp"
#include "ir/operation.hpp"

namespace plait::testing {
namespace {

using namespace ir;

class GpuIndexed : public ::testing::Test {
 protected:
  ::testing::AssertionResult matches(const Tensors& outputs,
                                     const std::vector<Sizes>& sizes = {{}}) {
    return matches_evaluator(builder_.finish(outputs), target_, sizes, 0);
  }

  Tensor map(Tensor x, const std::function<Expr(Expr element, Expr position)>& f) {
    return define(builder_.context(), x.shape(),
                  [&](const Exprs& i) { return f(x(i), flatten(i, x.shape())); });
  }

  /// Rows below `height`, with repeats, and some that are negative.
  Tensor rows(Expr updates, Expr height) {
    return map(builder_.input({updates}, DType::I32), [&](Expr noise, Expr position) {
      return cast(DType::I64, (position * 7919 + cast(kIndex, noise)) % (height + 1) - 1);
    });
  }

  Tensors scattered(DType dtype, std::optional<Op> op, Expr height, Expr updates, Expr width,
                    bool with_previous = false) {
    const Tensor base = builder_.input({height, width}, dtype);
    const Tensor values = builder_.input({updates, width}, dtype);
    const Tensor numbers = rows(updates, height);
    if (with_previous) return scatter_with_previous(base, numbers, values, width, *op);
    return {scatter(base, numbers, values, width, op)};
  }

  static Sizes abc(int64_t a, int64_t b, int64_t c) { return {{"a", a}, {"b", b}, {"c", c}}; }

  /// With one unit, lines are cut into blocks at small sizes.
  target::Target target_ = device_target(1);
  target::Gpu& gpu_ = *target_.gpu;
  GraphBuilder builder_;
  const Expr a_ = builder_.symbol("a");
  const Expr b_ = builder_.symbol("b");
  const Expr c_ = builder_.symbol("c");
};

TEST_F(GpuIndexed, AScanKeepsTheOrderOfTuplesThatDoNotCommute) {
  const auto odd = [&] {
    return map(builder_.input({a_, b_, c_}, DType::I32), [](Expr x, Expr) { return x * 2 + 1; });
  };
  const Combiner compose_lines = [](const Exprs& f, const Exprs& g) {
    return Exprs{f[0] * g[0], f[1] * g[0] + g[1]};
  };
  EXPECT_TRUE(matches(scan({odd(), odd()}, 1, {1, 0}, compose_lines),
                      {abc(0, 3, 2), abc(2, 0, 2), abc(1, 1, 1), abc(261, 5, 1), abc(2, 37, 19),
                       abc(2, 70, 17), abc(2, 301, 3), abc(1, 4099, 2)}));
}

TEST_F(GpuIndexed, ScansOfFixedSizesTakeAnyType) {
  const auto running = [&](Op op, Expr identity, const Shape& shape, DType dtype) {
    return scan({builder_.input(shape, dtype)}, 1, {identity},
                [&](const Exprs& x, const Exprs& y) { return Exprs{apply(op, {x[0], y[0]})}; })[0];
  };
  EXPECT_TRUE(matches(
      {running(Op::Add, 0, {1, 4500}, DType::F32), running(Op::Add, 0, {3, 7}, DType::I8),
       running(Op::Add, 0, {2, 257}, DType::I64), running(Op::Xor, 0, {2, 99}, DType::Bool)}));
}

TEST_F(GpuIndexed, ASortIsStableAndPutsNanLast) {
  const Tensor keys = map(builder_.input({a_, b_, c_}), [](Expr x, Expr position) {
    const Expr spread = x * cast(DType::F32, position % 13 - 1);
    return select(eq(x, 1), double{NAN}, select(eq(x, -1), HUGE_VAL, spread));
  });
  EXPECT_TRUE(matches({argsort(keys, 1, b_, /*descending=*/false)},
                      {abc(0, 3, 2), abc(2, 0, 2), abc(1, 1, 1), abc(131, 7, 2), abc(2, 333, 2),
                       abc(1, 1281, 2), abc(1, 5203, 1)}));
}

TEST_F(GpuIndexed, ASortKeepsItsFirstFew) {
  const Tensor keys = map(builder_.input({a_, b_}, DType::I64), [](Expr x, Expr position) {
    return x << cast(DType::I64, position % 59);
  });
  const Expr keep = min(builder_.input({c_}).dim(0), b_);
  EXPECT_TRUE(matches(
      {argsort(keys, 1, keep, /*descending=*/true)},
      {abc(2, 9, 0), abc(3, 50, 7), abc(2, 1280, 1), abc(1, 2700, 12), abc(1, 2600, 1500)}));
}

TEST_F(GpuIndexed, SortsOfFixedSizesTakeAnyType) {
  EXPECT_TRUE(matches({argsort(builder_.input({3, 4}, DType::U8), 1, 3, /*descending=*/true),
                       argsort(builder_.input({23, 3}, DType::U32), 0, 23, /*descending=*/false),
                       argsort(builder_.input({2600}), 0, 5, /*descending=*/true)}));
}

TEST_F(GpuIndexed, TheLastReplacementWins) {
  EXPECT_TRUE(matches(
      scattered(DType::I16, std::nullopt, a_, b_, c_),
      {abc(0, 3, 2), abc(3, 0, 2), abc(3, 70, 0), abc(5, 64, 5), abc(7, 301, 3), abc(900, 65, 1)}));
}

TEST_F(GpuIndexed, AScatterFoldsFloatsRowByRow) {
  EXPECT_TRUE(
      matches(scattered(DType::F32, Op::Sub, a_, b_, c_),
              {abc(0, 70, 2), abc(5, 30, 3), abc(40, 301, 2), abc(3, 130, 17), abc(2, 4100, 1)}));
}

TEST_F(GpuIndexed, FloatSumsAreAtomicOnlyIfTheirBitsMayVary) {
  const Graph graph = builder_.finish(scattered(DType::F32, Op::Add, a_, b_, c_));
  for (const bool deterministic : {false, true}) {
    gpu_.policy.deterministic = deterministic;
    bool has_atomics = false;
    const driver::Forms forms = driver::translate(graph, target_);
    for (const Function& function : forms.lowered.module.functions)
      walk(function.body, [&](const Stmt& s) { has_atomics |= std::holds_alternative<Atomic>(s); });
    EXPECT_EQ(has_atomics, !deterministic);
  }
}

TEST_F(GpuIndexed, AScatterYieldsThePreviousValuesInOrder) {
  EXPECT_TRUE(
      matches(scattered(DType::I32, Op::Add, a_, b_, c_, /*with_previous=*/true),
              {abc(0, 3, 2), abc(0, 70, 1), abc(5, 30, 3), abc(40, 301, 2), abc(3, 130, 17)}));
}

TEST_F(GpuIndexed, AScatterIsAtomicWhereOrderMayShow) {
  gpu_.policy.deterministic = false;
  EXPECT_TRUE(matches(scattered(DType::F32, Op::Sub, a_, b_, c_),
                      {abc(5, 30, 3), abc(21, 700, 3), abc(300, 1500, 1), abc(5000, 300, 1)}));
}

TEST_F(GpuIndexed, AtomicUpdatesYieldPreviousValues) {
  gpu_.policy.deterministic = false;
  // No row repeats, so every order gives the same.
  const Tensor numbers = define(builder_.context(), {300},
                                [](const Exprs& i) { return cast(DType::I64, 289 - i[0]); });
  EXPECT_TRUE(matches(scatter_with_previous(builder_.input({290, 2}), numbers,
                                            builder_.input({300, 2}), 2, Op::Max)));
}

TEST_F(GpuIndexed, ScattersOfFixedSizesTakeAnyType) {
  gpu_.has_wide_atomics = false;
  EXPECT_TRUE(matches({scattered(DType::I8, Op::Add, 7, 1100, 1)[0],
                       scattered(DType::F32, Op::Min, 50, 70, 3)[0],
                       scattered(DType::I64, Op::Mul, 40, 70, 1)[0]}));
}

}  // namespace
}  // namespace plait::testing
