// The math functions, compiled, against the C library's in a wider type.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>
#include <random>

#include "codegen/harness.hpp"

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
template <class T>
double error_of(T found, std::floating_point auto exact) {
  using Own = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(found)) {
    return std::isnan(exact) && std::isnan(found) ? 0 : kInfinity;
  }
  if (std::signbit(found) != std::signbit(exact)) return kInfinity;
  const auto rounded = static_cast<T>(exact);
  if (std::isinf(rounded) || exact == 0) return found == rounded ? 0 : kInfinity;
  const int exponent = std::max(std::ilogb(exact), Own::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(found - exact), Own::digits - 1 - exponent));
}

/// An operation, compiled for each processor and each kind of vector.
template <class T = float>
class Compiled {
 public:
  Compiled(Op op, int arity, const std::vector<target::Cpu>& cpus = harness::runnable_cpus()) {
    const auto formula = [&](const ir::Exprs& args) { return ir::Exprs{ir::apply(op, args)}; };
    for (const target::Cpu& cpu : cpus) {
      for (const int lanes : {1, kWidest})
        variants_.push_back(
            std::make_unique<harness::Elementwise>(kDType, arity, formula, lanes, cpu));
    }
  }

  /// The results of each variant.
  std::vector<std::vector<T>> operator()(const std::vector<std::vector<T>>& operands) const {
    const int64_t count = std::ssize(operands[0]);
    std::vector<Array> arrays;
    for (const std::vector<T>& operand : operands) {
      const Array& array =
          arrays.emplace_back(kDType, std::vector{(count / kWidest + 1) * kWidest});
      std::ranges::copy(operand, array.elements<T>().begin());
    }
    std::vector<std::vector<T>> results;
    for (const auto& variant : variants_) {
      const Array result = (*variant)(arrays)[0];
      results.emplace_back(result.elements<T>().data(), result.elements<T>().data() + count);
    }
    return results;
  }

 private:
  static constexpr DType kDType = std::same_as<T, float> ? DType::F32 : DType::F64;
  std::vector<std::unique_ptr<harness::Elementwise>> variants_;
};

/// Checks the special values, and a sweep over all bit patterns. `limit` bounds the results.
void expect_within(double ulps, Op op, double (*reference)(double), float limit = kInfinity) {
  const Compiled<> compiled(op, 1);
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
    for (const Floats& found : Compiled<>(op, 1)({inputs})) EXPECT_EQ(found, expected);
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
  for (const Floats& found : Compiled<>(Op::Pow, 2)({bases, exponents})) {
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_LE(error_of(found[i], std::pow(double{bases[i]}, double{exponents[i]})), 1)
          << "pow(" << bases[i] << ", " << exponents[i] << ") is " << found[i];
    }
  }
}

/// With both signs: the special values, any bit patterns, and ordinary numbers of each size.
std::vector<double> some_doubles() {
  using Doubles = std::numeric_limits<double>;
  const Floats specials = special_values();
  std::vector<double> values(specials.begin(), specials.end());
  const auto add = [&](double x) { values.insert(values.end(), {x, -x}); };
  for (const double x : {Doubles::denorm_min(), Doubles::min(), 0.625, 1.0, 6.0, 20.0, 708.4,
                         709.782712893384, 745.1332191019411, 0x1p40, Doubles::max(),
                         // These lie very near to multiples of pi / 2.
                         0x1.6c6cbc45dc8dep5, 0x1.b951f1572eba5p23}) {
    for (const double near : {std::nextafter(x, 0), x, std::nextafter(x, kInfinity)}) add(near);
  }
  std::mt19937_64 random(1);
  for (uint64_t i = 0; i < (1 << 26) / sweep_step(); ++i) {
    add(std::bit_cast<double>(random()));
    add(std::bit_cast<double>(random() >> 12));
    add(static_cast<double>(random() >> (23 + i % 41)) * (std::numbers::pi / 2));
    for (const double most : {1.0, 2.0, 8.0, 750.0, 0x1p41})
      add(std::uniform_real_distribution(0.0, most)(random));
  }
  return values;
}

/// Without fused multiply-adds these are the C library's, whose bounds are its own.
void expect_doubles_within(double ulps, Op op, long double (*reference)(long double),
                           double limit = kInfinity) {
  const std::vector<double> inputs = some_doubles();
  const auto results = Compiled<double>(op, 1, {target::find_cpu("cpu")})({inputs});
  double worst = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const long double exact = reference(inputs[i]);
    for (const std::vector<double>& found : results) {
      const double error = std::abs(found[i]) > limit ? kInfinity : error_of(found[i], exact);
      ASSERT_LE(error, ulps) << "at " << inputs[i];
      worst = std::max(worst, error);
    }
  }
  testing::Test::RecordProperty("worst_ulp", std::to_string(worst));
}

TEST(MathF64, Exp) { expect_doubles_within(1.1, Op::Exp, std::exp); }
TEST(MathF64, Log) { expect_doubles_within(1, Op::Log, std::log); }
TEST(MathF64, Tanh) { expect_doubles_within(1.5, Op::Tanh, std::tanh, /*limit=*/1); }
TEST(MathF64, Erf) { expect_doubles_within(1.5, Op::Erf, std::erf, /*limit=*/1); }
TEST(MathF64, Sin) { expect_doubles_within(1, Op::Sin, std::sin, /*limit=*/1); }
TEST(MathF64, Cos) { expect_doubles_within(1, Op::Cos, std::cos, /*limit=*/1); }

TEST(MathF64, ExactWhereModelsRelyOnIt) {
  const auto expect = [](Op op, double input, double expected) {
    for (const auto& found : Compiled<double>(op, 1)({{input}})) EXPECT_EQ(found[0], expected);
  };
  expect(Op::Exp, 0, 1);
  expect(Op::Exp, -746, 0);
  expect(Op::Erf, -6, -1);
  expect(Op::Tanh, 20, 1);
  expect(Op::Cos, 0, 1);
}

template <class T>
void expect_exact_remainders() {
  std::vector<T> dividends;
  std::vector<T> divisors;
  const auto add = [&](T x, T y) {
    dividends.push_back(x);
    divisors.push_back(y);
  };
  for (const float x : special_values()) {
    for (const float y : special_values()) add(x, y);
  }
  // Beside whole multiples the quotient rounds either way, and some are too large to be floats.
  std::mt19937_64 random(1);
  using Bits = std::conditional_t<std::same_as<T, float>, uint32_t, uint64_t>;
  for (int i = 0; i < 20'000; ++i) {
    const T y = std::bit_cast<T>(static_cast<Bits>(static_cast<Bits>(random()) >> (i % 3 * 6)));
    const T x = y * static_cast<T>(random() >> (i % 64));
    for (const T near : {std::nextafter(x, T(0)), x, -std::nextafter(x, 2 * x), x * T(0.7)})
      add(near, y);
  }
  for (const std::vector<T>& found : Compiled<T>(Op::Rem, 2)({dividends, divisors})) {
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_EQ(error_of(found[i], std::fmod(dividends[i], divisors[i])), 0)
          << dividends[i] << " % " << divisors[i] << " is " << found[i];
    }
  }
}

TEST(Math, RemaindersAreExact) { expect_exact_remainders<float>(); }
TEST(MathF64, RemaindersAreExact) { expect_exact_remainders<double>(); }

}  // namespace
}  // namespace plait
