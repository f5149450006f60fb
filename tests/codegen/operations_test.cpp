// Every elementwise operation on every type, against the IR's own folding of literals.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <random>

#include "base/support.hpp"
#include "codegen/edge_cases.hpp"
#include "codegen/harness.hpp"
#include "ir/print.hpp"

namespace plait {
namespace {

using namespace ir;
using namespace harness;

/// The f64 math functions are approximations, whose bounds lower/math_test.cpp holds them to.
bool is_approximated(Expr formula, Expr expected, const target::Cpu& cpu) {
  return cpu.has_fma && formula.op() >= Op::Exp && formula.op() <= Op::Cos &&
         std::isnormal(expected.real());
}

void check_every_operation(Type type, int lanes, const target::Cpu& cpu) {
  Exprs left;
  Exprs right;
  for (const Expr a : edge_values(type)) {
    for (const Expr b : edge_values(type)) {
      left.push_back(a);
      right.push_back(b);
    }
  }
  const auto formulas = [&](const Exprs& operands) {
    return every_operation(operands, cpu.has_fma);
  };
  const std::vector<Array> results =
      Elementwise(type, 2, formulas, lanes, cpu)({array_of(left), array_of(right)});

  Context context;
  const Exprs symbolic = formulas({context.local("a", type), context.local("b", type)});
  for (size_t i = 0; i < left.size(); ++i) {
    const Exprs expected = formulas({left[i], right[i]});
    for (size_t k = 0; k < expected.size(); ++k) {
      const Expr found = literal_at(results[k], static_cast<int64_t>(i));
      if (is_approximated(symbolic[k], expected[k], cpu)) {
        ASSERT_DOUBLE_EQ(found.real(), expected[k].real()) << to_string(symbolic[k]);
        continue;
      }
      ASSERT_TRUE(agree(symbolic[k], found, expected[k]))
          << to_string(symbolic[k]) << " with a = " << to_string(left[i])
          << ", b = " << to_string(right[i]) << " is " << to_string(found) << ", not "
          << to_string(expected[k]);
    }
  }
}

TEST(CodegenOperations, AgreeWithFoldingAtTheEdges) {
  std::vector<Type> types = {kIndex};
  append(types, all_dtypes());
  for (const target::Cpu& cpu : runnable_cpus()) {
    for (const Type type : types) {
      for (const int lanes : {1, cpu.lanes(DType::F32)}) {
        SCOPED_TRACE(cpu.name + ", " + to_string(type.with_lanes(lanes)));
        check_every_operation(type, lanes, cpu);
      }
    }
  }
}

TEST(CodegenOperations, VectorsMayBeWiderThanTheMachine) {
  check_every_operation(DType::F32, 16, runnable_cpus().back());
}

// Vectors are divided as floats, where a quotient just below a whole number must not round up.
TEST(CodegenOperations, IntegerQuotientsAreExactBesideMultiples) {
  constexpr int kLanes = 16;
  const auto formulas = [](const Exprs& x) { return Exprs{x[0] / x[1], x[0] % x[1]}; };
  std::mt19937_64 random(1);
  for (const DType dtype :
       {DType::I8, DType::U16, DType::I32, DType::U32, DType::I64, DType::U64}) {
    Exprs dividends;
    Exprs divisors;
    for (int bits = 2; bits <= 8 * size_of(dtype); ++bits) {
      for (int i = 0; i < 4 * kLanes; ++i) {
        const uint64_t about = random() >> (64 - bits);
        const uint64_t divisor = (about >> (random() % bits)) + 1;
        dividends.push_back(literal(dtype, std::max<uint64_t>(about - about % divisor, 1) - i % 2));
        divisors.push_back(literal(dtype, divisor));
      }
    }
    const std::vector<Array> results = Elementwise(
        dtype, 2, formulas, kLanes, runnable_cpus()[0])({array_of(dividends), array_of(divisors)});
    for (int64_t i = 0; i < std::ssize(divisors); ++i) {
      ASSERT_EQ((Exprs{literal_at(results[0], i), literal_at(results[1], i)}),
                formulas({dividends[i], divisors[i]}))
          << to_string(dividends[i]) << " by " << to_string(divisors[i]);
    }
  }
}

TEST(CodegenOperations, AnyNonZeroByteIsTrue) {
  Array bytes(DType::Bool, {4});
  std::memcpy(bytes.data(), "\x00\x01\x02\x80", 4);
  const auto formulas = [](const Exprs& x) { return Exprs{cast(DType::I32, x[0])}; };
  for (const int lanes : {1, 4}) {
    const Array result =
        Elementwise(DType::Bool, 1, formulas, lanes, target::find_cpu("cpu"))({bytes})[0];
    const auto elements = result.elements<int32_t>();
    EXPECT_EQ(std::vector(elements.begin(), elements.end()), (std::vector{0, 1, 1, 1}));
  }
}

}  // namespace
}  // namespace plait
