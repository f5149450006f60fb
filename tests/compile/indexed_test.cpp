// What scatters and scans can do that no ONNX operator asks of them.
#include <gtest/gtest.h>

#include "compile/harness.hpp"
#include "ir/operation.hpp"

namespace plait::testing {
namespace {

using namespace ir;

target::Cpu with_threads(int threads) {
  target::Cpu cpu = host_like();
  cpu.threads = threads;
  return cpu;
}

Tensor as_integers(Tensor x, double scale) {
  return define(x.context(), x.shape(),
                [&](const Exprs& i) { return cast(DType::I32, x(i) * scale) | 1; });
}

TEST(Indexed, AScanKeepsTheOrderOfTuplesThatDoNotCommute) {
  const Combiner compose_lines = [](const Exprs& f, const Exprs& g) {
    return Exprs{f[0] * g[0], f[1] * g[0] + g[1]};
  };
  for (const bool has_inner : {false, true}) {
    GraphBuilder builder;
    const Shape shape{builder.symbol("a"), builder.symbol("n"),
                      has_inner ? builder.symbol("b") : Expr(1)};
    const Tensors lines{as_integers(builder.input(shape), 50),
                        as_integers(builder.input(shape), 90)};
    EXPECT_TRUE(matches_evaluator(builder.finish(scan(lines, 1, {1, 0}, compose_lines)),
                                  with_threads(7),
                                  {{{"a", 3}, {"n", 5}, {"b", 71}},
                                   {{"a", 1}, {"n", 66'001}, {"b", 1}},
                                   {{"a", 2}, {"n", 33'001}, {"b", 3}}}));
  }
}

TEST(Indexed, AScatterSubtractsAndSkipsNegativeRows) {
  for (const bool deterministic : {false, true}) {
    GraphBuilder builder;
    const Expr n = builder.symbol("n"), m = builder.symbol("m");
    const Tensor rows =
        define(builder.context(), {m}, [&](const Exprs& i) { return i[0] * 7919 % (n + 2) - 2; });
    const Tensor base = builder.input({n}), noise = builder.input({m});
    const Tensor whole =
        define(builder.context(), {m}, [&](const Exprs& i) { return round(noise(i) * 9); });
    const Tensor start =
        define(builder.context(), {n}, [&](const Exprs& i) { return round(base(i) * 9); });
    target::Cpu cpu = with_threads(4);
    cpu.policy.deterministic = deterministic;
    EXPECT_TRUE(matches_evaluator(
        builder.finish({scatter(start, rows, whole, 1, Op::Sub)}), cpu,
        {{{"n", 5}, {"m", 30}}, {{"n", 21}, {"m", 70'001}}, {{"n", 9001}, {"m", 70'001}}}));
  }
}

TEST(Indexed, AScatterYieldsThePreviousValuesInOrder) {
  for (const int width : {1, 19}) {
    GraphBuilder builder;
    const Expr n = builder.symbol("n"), m = builder.symbol("m");
    const Tensor rows =
        define(builder.context(), {m}, [&](const Exprs& i) { return i[0] * 7919 % (n + 2) - 2; });
    const Tensors results =
        scatter_with_previous(builder.input({n, width}, DType::I32), rows,
                              builder.input({m, width}, DType::I32), width, Op::Add);
    EXPECT_TRUE(matches_evaluator(
        builder.finish(results), with_threads(4),
        {{{"n", 5}, {"m", 30}}, {{"n", 0}, {"m", 3}}, {{"n", 21}, {"m", 70'001 / width}}}));
  }
}

}  // namespace
}  // namespace plait::testing
