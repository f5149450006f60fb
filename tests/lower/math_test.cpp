// The f32 math functions, compiled, against the C library's in f64.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>

#include "codegen/harness.hpp"
#include "ir/traverse.hpp"

namespace plait {
namespace {

using ir::Op;
using Floats = std::vector<float>;
using Limits = std::numeric_limits<float>;

constexpr float kInfinity = Limits::infinity();
constexpr int kWidest = 16;

/// With both signs: zero, the ends of the normal and denormal ranges, and where cases change.
Floats special_values() {
  Floats values;
  for (const float x : {0.0F, Limits::denorm_min(), Limits::min(), 0.5F, 1.0F, 1.5F, 2.0F, 3.0F,
                        4.0F, 10.0F, 87.33F, 103.97F, 103.98F, 104.4F, 88.7228317F, 88.7228394F,
                        1e4F, 0x1p23F + 1, 0x1p24F, Limits::max(), kInfinity, Limits::quiet_NaN(),
                        // These lie very near to multiples of pi / 2.
                        3.14159274F, 1.57079637F, 0x1.f9cbe2p7F, 0x1.47d0fep34F, 0x1.f37c8ap95F}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

/// The distance between the bit patterns of a sweep. PLAIT_MATH_STEP=1 tries every f32.
uint64_t sweep_step() {
  const char* step = std::getenv("PLAIT_MATH_STEP");
  return step != nullptr ? std::max(1ULL, std::stoull(step)) : 8191;
}

/// In units in the last place. A wrong NaN, infinity or sign is infinitely wrong.
double error_of(float found, double exact) {
  if (std::isnan(exact) || std::isnan(found)) {
    return std::isnan(exact) && std::isnan(found) ? 0 : kInfinity;
  }
  if (std::signbit(found) != std::signbit(exact)) return kInfinity;
  const auto rounded = static_cast<float>(exact);
  if (std::isinf(rounded) || exact == 0) return found == rounded ? 0 : kInfinity;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::ldexp(std::abs(found - exact), Limits::digits - 1 - exponent);
}

/// An operation, compiled for each processor and each kind of vector.
class Compiled {
 public:
  Compiled(Op op, int arity) {
    const auto formula = [&](const ir::Exprs& args) { return ir::Exprs{ir::apply(op, args)}; };
    for (const target::Cpu& cpu : harness::runnable_cpus()) {
      for (const int lanes : {1, kWidest}) {
        variants_.push_back(
            std::make_unique<harness::Elementwise>(DType::F32, arity, formula, lanes, cpu));
      }
    }
  }

  /// The results of each variant.
  std::vector<Floats> operator()(const std::vector<Floats>& operands) const {
    const int64_t count = std::ssize(operands[0]);
    std::vector<Array> arrays;
    for (const Floats& operand : operands) {
      const Array& array =
          arrays.emplace_back(DType::F32, std::vector{(count / kWidest + 1) * kWidest});
      std::ranges::copy(operand, array.elements<float>().begin());
    }
    std::vector<Floats> results;
    for (const auto& variant : variants_) {
      const Array result = (*variant)(arrays)[0];
      results.emplace_back(result.elements<float>().data(),
                           result.elements<float>().data() + count);
    }
    return results;
  }

 private:
  std::vector<std::unique_ptr<harness::Elementwise>> variants_;
};

/// Checks the special values, and a sweep over all bit patterns. `limit` bounds the results.
void expect_within(double ulps, Op op, double (*reference)(double), float limit = kInfinity) {
  const Compiled compiled(op, 1);
  double worst = 0;
  float worst_input = 0;
  Floats inputs = special_values();
  const uint64_t step = sweep_step();
  for (uint64_t bits = 0; bits <= UINT32_MAX; inputs.clear()) {
    for (; bits <= UINT32_MAX && inputs.size() < 1 << 16; bits += step) {
      inputs.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    }
    const std::vector<Floats> results = compiled({inputs});
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double exact = reference(inputs[i]);
      for (const Floats& found : results) {
        const double error = std::abs(found[i]) > limit ? kInfinity : error_of(found[i], exact);
        if (error <= worst) continue;
        worst = error;
        worst_input = inputs[i];
      }
    }
  }
  testing::Test::RecordProperty("worst_ulp", std::to_string(worst));
  EXPECT_LE(worst, ulps) << "at " << worst_input;
}

TEST(Math, Exp) { expect_within(2.5, Op::Exp, std::exp); }
TEST(Math, Log) { expect_within(1.5, Op::Log, std::log); }
TEST(Math, Tanh) { expect_within(3.5, Op::Tanh, std::tanh, /*limit=*/1); }
TEST(Math, Erf) { expect_within(3.5, Op::Erf, std::erf, /*limit=*/1); }
TEST(Math, Sin) { expect_within(1, Op::Sin, std::sin, /*limit=*/1); }
TEST(Math, Cos) { expect_within(1.1, Op::Cos, std::cos, /*limit=*/1); }

TEST(Math, ExactWhereModelsRelyOnIt) {
  const auto expect = [](Op op, const Floats& inputs, const Floats& expected) {
    for (const Floats& found : Compiled(op, 1)({inputs})) EXPECT_EQ(found, expected);
  };
  expect(Op::Exp, {0, -103, -104, -1e4, Limits::lowest()}, {1, Limits::denorm_min(), 0, 0, 0});
  expect(Op::Erf, {4, -4, -1e30, kInfinity}, {1, -1, -1, 1});
  expect(Op::Tanh, {10, -10, -1e30, kInfinity}, {1, -1, -1, 1});
  expect(Op::Cos, {0}, {1});
}

TEST(Math, Pow) {
  Floats bases;
  Floats exponents;
  const auto add = [&](float base, float exponent) {
    bases.push_back(base);
    exponents.push_back(exponent);
  };
  for (const float base : special_values()) {
    for (const float exponent : special_values()) add(base, exponent);
  }
  // Exponents are chosen to spread the results from underflow to overflow.
  std::mt19937 random(1);
  std::uniform_real_distribution<float> power(-160, 135);
  std::uniform_real_distribution<float> near_one(0.5, 2);
  for (int i = 0; i < 50'000; ++i) {
    for (const float base : {std::bit_cast<float>(uint32_t(random() >> 1)), near_one(random)}) {
      const float exponent = power(random) / std::log2(base);
      add(base, exponent);
      add(-base, std::round(exponent));
    }
  }
  for (const Floats& found : Compiled(Op::Pow, 2)({bases, exponents})) {
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_LE(error_of(found[i], std::pow(double{bases[i]}, double{exponents[i]})), 1)
          << "pow(" << bases[i] << ", " << exponents[i] << ") is " << found[i];
    }
  }
}

TEST(Math, OnlyF32FunctionsAreExpanded) {
  const auto context = std::make_shared<ir::Context>();
  const ir::Expr p = context->local("p", ir::pointer_to(DType::F64));
  const ir::Expr inner = cast(DType::F64, exp(erf(cast(DType::F32, load(p, 0)))));
  ir::Module module = harness::kernel_module(context, {p}, {ir::Store{p, 0, log(inner)}});
  lower::legalize(module, target::find_cpu("cpu"));
  const ir::Expr value = std::get<ir::Store>(module.functions[0].body[0].base()).value;
  EXPECT_EQ(find_all(value, Op::Log), ir::Exprs{value});
  EXPECT_TRUE(find_all(value, Op::Exp).empty());
  EXPECT_TRUE(find_all(value, Op::Erf).empty());
}

}  // namespace
}  // namespace plait
