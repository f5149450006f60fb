// Every elementwise operation on every type, against the IR's own folding of literals.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "codegen/harness.hpp"
#include "ir/graph.hpp"
#include "ir/print.hpp"

namespace plait {
namespace {

using namespace ir;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

/// A multiple of four, so that their pairs fill vectors of 16 lanes.
Exprs edge_values(Type type) {
  Exprs values;
  if (type.is_float()) {
    values = {0.0,    -0.0,    1.0,    -1.0,   0.5,       -0.5,       2.5,
              -3.5,   127.5,   -128.5, 255.9,  256.0,     32768.0,    65536.0,
              0x1p31, -0x1p31, 0x1p32, 0x1p63, -0x1p63,   0x1p64,     1e-40,
              3e38,   -1e30,   1e300,  0.1,    kInfinity, -kInfinity, kNan};
  } else if (type.is_index()) {
    values = {0, 1, -1, 2, -2, 3, -3, 7, -8, 64, 1 << 30, -(1 << 30) - 1};
  } else {
    const int bits = 8 * size_of(type.element);
    values = {0,   1,   -1, 2, -2, 7, -7, bits - 1, bits, 100, 0x0123'4567'89ab'cdef, (1 << 24) + 1,
              255, -128};
    append(values, Exprs{lowest(type.element), highest(type.element)});
  }
  return mapped(values, [&](Expr value) { return cast(type, value); });
}

Array array_of(const Exprs& literals) {
  Array array(literals[0].dtype(), {std::ssize(literals)});
  for (int64_t i = 0; i < array.count(); ++i) store_literal(array, i, literals[i]);
  return array;
}

std::vector<Op> binary_ops(Type type) {
  std::vector<Op> ops = {Op::Min, Op::Max, Op::Eq, Op::Lt, Op::Le};
  if (!type.is_bool()) append(ops, std::vector{Op::Add, Op::Sub, Op::Mul});
  if (type.is_index()) {
    append(ops, std::vector{Op::FloorDiv, Op::FloorMod});
    return ops;
  }
  if (!type.is_bool()) append(ops, std::vector{Op::Div, Op::Rem});
  if (!type.is_float()) append(ops, std::vector{Op::And, Op::Or, Op::Xor});
  if (is_integer(type.element)) append(ops, std::vector{Op::Shl, Op::Shr});
  if (type == DType::F64) ops.push_back(Op::Pow);
  return ops;
}

/// The f32 math functions are approximations, with tests of their own.
std::vector<Op> unary_ops(Type type) {
  if (type.is_bool()) return {Op::Not};
  std::vector<Op> ops = {Op::Neg, Op::Abs};
  if (type.is_float()) {
    append(ops, std::vector{Op::Sqrt, Op::Floor, Op::Ceil, Op::Round});
  } else if (!type.is_index()) {
    ops.push_back(Op::Not);
  }
  if (type == DType::F64) {
    append(ops, std::vector{Op::Exp, Op::Log, Op::Tanh, Op::Erf, Op::Sin, Op::Cos});
  }
  return ops;
}

Exprs every_conversion(Expr a) {
  Exprs results;
  for (const DType to : all_dtypes()) {
    results.push_back(cast(to, a));
    const bool keeps_bits = !a.type().is_index() && bit_width(to) == bit_width(a.dtype());
    if (keeps_bits) results.push_back(bitcast(to, a));
  }
  return results;
}

Exprs every_operation(const Exprs& operands, const target::Cpu& cpu) {
  const Expr a = operands[0];
  const Expr b = operands[1];
  const Type type = a.type().scalar();
  if (is_narrow(type.element)) return every_conversion(a);
  Exprs results = {select(a < b, b, literal(type, 1))};
  for (const Op op : unary_ops(type)) results.push_back(apply(op, {a}));
  for (const Op op : binary_ops(type)) {
    results.push_back(apply(op, {a, b}));
    results.push_back(apply(op, {a, literal(type, 3)}));
  }
  if (type.is_float()) {
    append(results, Exprs{max(a, 0.0), clamp(a, 0.0, 6.0), min(a, kNan)});
    if (cpu.has_fma) results.push_back(fma(a, b, -1.0));
  }
  append(results, every_conversion(a));
  return results;
}

/// Min and Max may give either zero when they are given both.
bool agree(Expr formula, Expr found, Expr expected) {
  if (is_narrow_float(found.dtype())) expected = literal_at(array_of({expected}), 0);
  if (!found.type().is_float()) return found.bits() == expected.bits();
  if (std::isnan(expected.real())) return std::isnan(found.real());
  if (formula.op() == Op::Min || formula.op() == Op::Max) return found.real() == expected.real();
  return found == expected;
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
  const auto formulas = [&](const Exprs& operands) { return every_operation(operands, cpu); };
  const std::vector<Array> results =
      harness::Elementwise(type, 2, formulas, lanes, cpu)({array_of(left), array_of(right)});

  Context context;
  const Exprs symbolic = formulas({context.local("a", type), context.local("b", type)});
  for (size_t i = 0; i < left.size(); ++i) {
    const Exprs expected = formulas({left[i], right[i]});
    for (size_t k = 0; k < expected.size(); ++k) {
      const Expr found = literal_at(results[k], static_cast<int64_t>(i));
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
  for (const target::Cpu& cpu : harness::runnable_cpus()) {
    for (const Type type : types) {
      for (const int lanes : {1, cpu.lanes(DType::F32)}) {
        SCOPED_TRACE(cpu.name + ", " + to_string(type.with_lanes(lanes)));
        check_every_operation(type, lanes, cpu);
      }
    }
  }
}

TEST(CodegenOperations, VectorsMayBeWiderThanTheMachine) {
  check_every_operation(DType::F32, 16, harness::runnable_cpus().back());
}

TEST(CodegenOperations, AnyNonZeroByteIsTrue) {
  Array bytes(DType::Bool, {4});
  std::memcpy(bytes.data(), "\x00\x01\x02\x80", 4);
  const auto formulas = [](const Exprs& x) { return Exprs{cast(DType::I32, x[0])}; };
  for (const int lanes : {1, 4}) {
    const Array result =
        harness::Elementwise(DType::Bool, 1, formulas, lanes, target::find_cpu("cpu"))({bytes})[0];
    const auto elements = result.elements<int32_t>();
    EXPECT_EQ(std::vector(elements.begin(), elements.end()), (std::vector{0, 1, 1, 1}));
  }
}

}  // namespace
}  // namespace plait
