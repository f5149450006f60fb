#include "ir/algebra.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "ir/graph.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "plait/error.hpp"

namespace plait::ir {

void PrintTo(const Expr& e, std::ostream* out) { *out << to_string(e); }

namespace {

class Algebra : public ::testing::Test {
 protected:
  Context context;
  Expr batch = context.symbol("batch", 1);
  Expr length = context.symbol("length", 128);
};

TEST_F(Algebra, LikeTermsCancel) {
  EXPECT_EQ((batch + length) * (batch - length) + length * length, batch * batch);
  EXPECT_EQ(exact_quotient(batch * length * 384, batch * length * 32), Expr(12));
  EXPECT_EQ(exact_quotient(batch * 3 + 1, batch), std::nullopt);
}

TEST_F(Algebra, HugeBoundsDoNotOverflowIntoAProof) {
  const Expr a = context.local("a", kIndex, 1, kLargestSize);
  const Expr b = context.local("b", kIndex, 1, kLargestSize);
  EXPECT_FALSE((a * b <= length).is_literal());
}

TEST_F(Algebra, CoefficientsDoNotWrapIntoAProof) {
  constexpr int64_t kHalf = int64_t{1} << 62;
  const Expr product = length * (int64_t{1} << 32) * (int64_t{1} << 32);
  const Expr sum = length * kHalf + length * kHalf;
  for (const Expr huge : {product, sum, length + kHalf + kHalf, -(length * INT64_MIN)}) {
    EXPECT_FALSE(proves(huge <= 0)) << to_string(huge);
    EXPECT_FALSE(proves(simplify(huge) <= 0)) << to_string(huge);
  }
}

TEST_F(Algebra, TheLargestIntegerIsNoInfinityToDivide) {
  EXPECT_FALSE(proves(Expr(INT64_MAX) / (length + 1) > kLargestSize));
}

TEST_F(Algebra, ValuesBecomeIndicesOnlyWhereTheyCannotWrap) {
  const auto value = [](Expr index) { return cast(DType::I64, index); };
  EXPECT_EQ(value(length) * 768 + value(batch), value(length * 768 + batch));
  EXPECT_FALSE(proves(value(length) * value(batch) >= 0));
  context.require((length <= 4096) & (batch <= 4096), "too large");
  EXPECT_EQ(value(length) * value(batch), value(length * batch));
}

TEST_F(Algebra, AReshapeAndItsInverseVanish) {
  const Shape shape{batch, length, 12, 32};
  const Exprs axes{context.axis(batch), context.axis(length), context.axis(12), context.axis(32)};
  EXPECT_EQ(unflatten(flatten(axes, shape), shape), axes);
  const Expr position = context.axis(product(shape));
  EXPECT_EQ(flatten(unflatten(position, shape), shape), position);
}

TEST_F(Algebra, BoundsDecideConditions) {
  const Expr i = context.axis(length);
  const Expr panel = context.axis(length / 16);
  EXPECT_TRUE(proves(i < length));
  EXPECT_TRUE(proves(panel * 16 + context.lane(16) < length));
  EXPECT_FALSE((i + 1 < length).is_literal());
  EXPECT_EQ(min(length, INT64_MAX), length);
}

TEST_F(Algebra, FactsNarrowAndEquateSymbols) {
  const Expr clipped = min(length, 512);
  context.require(length <= 512, "too long");
  EXPECT_EQ(simplify(clipped), length);
  const Expr other = context.symbol("other", 1);
  context.require(eq(other, batch * 2), "differs");
  EXPECT_EQ(other / 2, batch);
  EXPECT_EQ(context.facts().size(), 2);
  EXPECT_THROW(context.require(length > 600, "too short"), ModelError);
}

TEST_F(Algebra, ShapeArithmeticOnValuesBecomesIndices) {
  const Expr size = cast(DType::I64, length);
  EXPECT_EQ(cast(kIndex, (size * 6 + size * 2) / literal(DType::I64, 4)), length * 2);
  EXPECT_TRUE(eq(size, -1).is_false());
}

TEST_F(Algebra, FloatRulesAssumeNothing) {
  const Expr x = context.local("x", DType::F32);
  EXPECT_EQ(x * 1.0, x);
  for (Expr kept : {x * 0.0, x + 0.0, x - x, eq(x, x), cast(DType::F32, cast(DType::I32, x))}) {
    EXPECT_FALSE(kept.is_literal() || kept == x) << to_string(kept);
  }
}

/// An index, built through the simplifier, beside its value by plain arithmetic.
struct Known {
  Expr expr;
  int64_t value;
};

int64_t draw(int64_t low, int64_t high) {
  return *rc::gen::resize(100, rc::gen::inRange(low, high + 1));
}

Known random_index(const std::vector<Known>& leaves, int depth) {
  if (depth == 0 || draw(0, 5) == 0) {
    const int64_t constant = draw(-6, 12);
    return draw(0, 2) == 0 ? Known{constant, constant} : leaves[draw(0, std::ssize(leaves) - 1)];
  }
  const Known a = random_index(leaves, depth - 1);
  const Known b = random_index(leaves, draw(0, 1) == 0 ? 0 : depth - 1);
  const int64_t remainder = b.value == 0 ? 0 : (a.value % b.value + b.value) % b.value;
  switch (draw(0, b.value == 0 ? 6 : 11)) {
    case 0:
    case 1: return {a.expr + b.expr, a.value + b.value};
    case 2: return {a.expr - b.expr, a.value - b.value};
    case 3: return {a.expr * b.expr, a.value * b.value};
    case 4: return {min(a.expr, b.expr), std::min(a.value, b.value)};
    case 5: return {max(a.expr, b.expr), std::max(a.value, b.value)};
    case 6:
      return {select(a.expr < b.expr, 1, select(eq(a.expr, b.expr), 2, a.expr)),
              a.value < b.value    ? 1
              : a.value == b.value ? 2
                                   : a.value};
    case 7:
    case 8: return {a.expr / b.expr, (a.value - remainder) / b.value};
    case 9: return {a.expr / b.expr * b.expr * 3 + a.expr % b.expr * 3, a.value * 3};
    default: return {a.expr % b.expr, remainder};
  }
}

TEST(AlgebraProperty, SimplifyingKeepsTheValueAndRangesHoldIt) {
  const auto property = [] {
    Context context;
    const Known n{context.symbol("n", 8), draw(1, 9)};
    const std::vector<Known> leaves{n,
                                    {context.symbol("m", 8), draw(0, 9)},
                                    {context.axis(n.expr), draw(0, n.value - 1)},
                                    {context.axis(4), draw(0, 3)},
                                    {context.axis(n.expr * 6), draw(0, n.value * 6 - 1)}};
    const Known index = random_index(leaves, 4);
    Substitution values;
    for (const Known& leaf : leaves) values[leaf.expr] = leaf.value;
    RC_LOG() << to_string(index.expr);
    RC_ASSERT(substitute(index.expr, values).bits() == index.value);
    RC_ASSERT(range_of(index.expr).low <= index.value);
    RC_ASSERT(range_of(index.expr).high >= index.value);
  };
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = 20000;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

}  // namespace
}  // namespace plait::ir
