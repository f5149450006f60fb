// The forms of the operators' formulas, on which the later passes rely. Their values are tested
// against outside oracles in tests/python.
#include "ops/ops.hpp"

#include <gtest/gtest.h>

#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/known.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

class Ops : public testing::Test {
 protected:
  Tensor floats(const Shape& shape) { return ir::input(context, "x", DType::F32, shape); }
  Tensor list(const Exprs& values) {
    return from_elements(context, DType::I64, {std::ssize(values)}, values);
  }

  Context context;
  Expr batch = context.symbol("batch", 1);
  Expr length = context.symbol("length", 128);
};

TEST_F(Ops, ReshapeKeepsUntouchedAxesOutOfTheArithmetic) {
  const Tensor x = floats({batch, length, 384});
  const Tensor heads = reshape(x, {batch, length, -1, 32});
  const Exprs& i = heads.axes();
  EXPECT_EQ(heads.shape(), (Shape{batch, length, 12, 32}));
  EXPECT_EQ(heads.body(), x({i[0], i[1], 32 * i[2] + i[3]}));
  EXPECT_TRUE(context.facts().empty());
}

TEST_F(Ops, BroadcastingASlicedTableBoundsTheLength) {
  const Tensor table = slice(floats({512, 8}), {{.axis = 0, .start = 0, .stop = length}});
  const Tensor x = floats({batch, length, 8});
  const Tensor y = map(x, table, std::plus<>());
  EXPECT_EQ(y.body(), x(y.axes()) + table(drop(y.axes(), 1)));
  EXPECT_EQ(context.range_of_symbol(length).high, 512);
}

TEST_F(Ops, BroadcastingAgainChangesNothing) {
  const Shape both = broadcast_shapes(context, {batch}, {length});
  EXPECT_EQ(broadcast_shapes(context, both, {batch}), both);
  EXPECT_EQ(broadcast_shapes(context, {length}, both), both);
  EXPECT_EQ(context.facts().size(), 1);
}

TEST_F(Ops, SlicingToTheEndLeavesNoHugeBound) {
  const Tensor x = floats({length});
  EXPECT_EQ(slice(x, {{0, 0, INT64_MAX, 1}}).dim(0), length);
  EXPECT_EQ(slice(x, {{0, -1, INT64_MIN, -1}}).dim(0), length);
}

TEST_F(Ops, DepthwiseConvolutionSumsPlainReadsOverTheWindowAlone) {
  const Window window{
      .size = {3, 3}, .strides = {1, 1}, .dilations = {1, 1}, .padding = {{1, 1}, {1, 1}}};
  const Tensor y = conv(floats({batch, 8, 14, 14}), floats({8, 1, 3, 3}), window, 8);
  ASSERT_EQ(y.body().op(), Op::Reduce);
  const ir::Reduction sum = reduction_of(y.body());
  EXPECT_EQ(sum.axes.size(), 2);
  ASSERT_EQ(sum.values[0].op(), Op::Mul);
  for (const Expr factor : sum.values[0].args()) {
    EXPECT_TRUE(factor.op() == Op::Read && guard_of(factor).is_true()) << to_string(factor);
  }
}

TEST_F(Ops, OnlyAnIndexThatMightBeOutOfRangeIsChecked) {
  const Tensor x = floats({length, 4});
  const Tensor last = take(x, squeeze(list({-1}), {0}), 0);
  EXPECT_EQ(last.body(), x({length - 1, last.axes()[0]}));

  const auto i64 = [](Expr size) { return cast(DType::I64, size); };
  const Tensor all = take(x, expand_dims(arange(context, i64(0), i64(length), i64(1)), {0}), 0);
  EXPECT_EQ(all.body(), x(drop(all.axes(), 1)));

  const Tensor some = take(x, ir::input(context, "ids", DType::I64, {3}), 0);
  EXPECT_EQ(find_all(some.operands()[0].body(), Op::Checked).size(), 1);
}

TEST_F(Ops, ShapeArithmeticResolvesToSizes) {
  const Tensor shape = concatenate({list({batch, length}), list({-1})}, 0);
  const Tensor is_open = map(shape, [](Expr size) { return eq(size, -1); });
  const Tensor filled = where(is_open, list({3}), shape);
  KnownValues known;
  EXPECT_EQ(known.elements(reduce(filled, Op::Mul, {0})),
            Exprs{cast(DType::I64, 3 * batch * length)});
  EXPECT_TRUE(known.folded(filled).operands().empty());
  EXPECT_EQ(known.folded(is_open).kind(), ir::TensorKind::Constant);
}

TEST_F(Ops, WhatDependsOnAnInputsElementsIsNotKnown) {
  const Tensor mixed = concatenate({list({length}), ir::input(context, "n", DType::I64, {1})}, 0);
  KnownValues known;
  EXPECT_EQ(known.elements(mixed), std::nullopt);
  EXPECT_EQ(known.elements(slice(mixed, {{0, 0, 1}})), Exprs{cast(DType::I64, length)});
}

TEST_F(Ops, ALongChainDoesNotExhaustTheStack) {
  Tensor x = ir::input(context, "n", DType::I64, {1});
  for (int link = 0; link < 50'000; ++link) x = map(x, [](Expr value) { return value + 1; });
  EXPECT_EQ(KnownValues().elements(x), std::nullopt);
}

TEST_F(Ops, SmallConstantPowersAreProducts) {
  const Expr x = floats({})({});
  EXPECT_EQ(power(x, 2.0), x * x);
  EXPECT_TRUE(find_all(power(x, 0.5), ir::Op::Pow).empty());
  EXPECT_EQ(power(x, 1.5).op(), Op::Pow);
}

}  // namespace
}  // namespace plait::ops
