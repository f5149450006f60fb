#include "codegen/edge_cases.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <unordered_map>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/graph.hpp"

namespace plait::harness {

using namespace ir;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

}  // namespace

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

namespace {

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

}  // namespace

Exprs every_operation(const Exprs& operands, bool has_fma) {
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
    if (has_fma) results.push_back(fma(a, b, -1.0));
  }
  append(results, every_conversion(a));
  return results;
}

bool agree(Expr formula, Expr found, Expr expected) {
  if (is_narrow_float(found.dtype())) expected = literal_at(array_of({expected}), 0);
  if (!found.type().is_float()) return found.bits() == expected.bits();
  if (std::isnan(expected.real())) return std::isnan(found.real());
  if (formula.op() == Op::Min || formula.op() == Op::Max) return found.real() == expected.real();
  return found == expected;
}

Array array_of(DType dtype, const std::vector<double>& numbers) {
  const Array array(dtype, {std::ssize(numbers)});
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double number = numbers[i];
    const uint64_t code = is_narrow(dtype) ? encode(dtype, number)
                          : dtype == DType::F32
                              ? std::bit_cast<uint32_t>(static_cast<float>(number))
                          : dtype == DType::F64 ? std::bit_cast<uint64_t>(number)
                                                : static_cast<int64_t>(number);
    std::memcpy(array.data() + i * size_of(dtype), &code, size_of(dtype));
  }
  return array;
}

Array random_operands(DType dtype, int64_t count) {
  std::mt19937 random(1);
  std::vector<double> numbers(count);
  for (double& number : numbers) {
    number = 2 * std::uniform_int_distribution(-60, 60)(random) + 1;
    if (is_float(dtype)) number /= 97;
  }
  return array_of(dtype, numbers);
}

Expr combined(Op op, Expr a, Expr b) {
  if (!a.type().is_float()) return apply(op, {a, b});
  const double exact = apply(op, {a.real(), b.real()}).real();
  const DType dtype = a.dtype();
  return literal(dtype, is_narrow(dtype) ? decode(dtype, encode(dtype, exact)) : exact);
}

/// This follows Hierholzer's algorithm.
bool is_one_path(int64_t first, int64_t last, const std::vector<int64_t>& from,
                 const std::vector<int64_t>& to) {
  std::unordered_map<int64_t, std::vector<int64_t>> steps;
  std::unordered_map<int64_t, int> balance;
  ++balance[first];
  --balance[last];
  for (size_t i = 0; i < from.size(); ++i) {
    steps[from[i]].push_back(to[i]);
    --balance[from[i]];
    ++balance[to[i]];
  }
  if (std::ranges::any_of(balance, [](const auto& entry) { return entry.second != 0; }))
    return false;
  size_t taken = 0;
  for (std::vector<int64_t> trail{first}; !trail.empty();) {
    std::vector<int64_t>& onward = steps[trail.back()];
    if (onward.empty()) {
      trail.pop_back();
      continue;
    }
    trail.push_back(onward.back());
    onward.pop_back();
    ++taken;
  }
  return taken == from.size();
}

}  // namespace plait::harness
