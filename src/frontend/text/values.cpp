#include "frontend/text/values.hpp"

#include <charconv>
#include <cmath>
#include <limits>
#include <map>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/overflow.hpp"
#include "ir/polynomial.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/scalar.hpp"

namespace plait::text {

using namespace ir;

namespace {

/// The algebra multiplies indices out.
constexpr size_t kMostTerms = 512;
constexpr size_t kMostDegree = 64;
/// The algebra takes it that indices never overflow.
constexpr double kLargestCoefficient = 0x1p40;

std::string number_text(Expr number) {
  if (number.type().is_float()) return fmt::format("{}", number.real());
  if (number.dtype() == DType::U64) return std::to_string(static_cast<uint64_t>(number.bits()));
  return std::to_string(number.bits());
}

/// An untyped number, or choice of them, in a type.
Expr typed(Expr number, Type type) {
  if (number.op() == Op::Select)
    return select(number.arg(0), typed(number.arg(1), type), typed(number.arg(2), type));
  const Expr result = literal(type, number);
  const bool fits = type.is_float() ? std::isfinite(result.real()) || !std::isfinite(number.real())
                                    : result.bits() == number.bits() &&
                                          (result.real() < 0) == (number.real() < 0);
  if (!fits)
    fail<ModelError>("the number {} does not fit {}", number_text(number), to_string(type));
  return result;
}

bool is_whole(Type type) { return is_integer(type.element); }

bool converts(const Operand& operand, Type to) {
  const Type from = operand.expr.type();
  if (operand.is_untyped) return to.is_float() || (is_whole(to) && is_whole(from));
  return from == to || (to.is_index() && is_whole(from) && from.element != DType::U64) ||
         (from.is_index() && is_whole(to));
}

Expr converted(const Operand& operand, Type type) {
  return operand.is_untyped ? typed(operand.expr, type) : cast(type, operand.expr);
}

/// The type that untyped operands are combined in.
Type untyped_type(const std::vector<Operand>& operands) {
  const auto has = [&](DType dtype) {
    return std::ranges::any_of(operands, [&](const Operand& x) { return x.expr.dtype() == dtype; });
  };
  return has(DType::F64) ? DType::F64 : has(DType::U64) ? DType::U64 : kIndex;
}

/// As in Python. On indices the algebra knows these, given a divisor that it can check beforehand.
Expr floor_quotient(Expr a, Expr b) {
  if (a.type().is_index() && (is_uniform(b) || proves(b > 0))) return a / b;
  if (a.type().is_index())
    return cast(kIndex, floor_quotient(cast(DType::I64, a), cast(DType::I64, b)));
  const Expr rounds_up = cast(a.type(), ne(a % b, ops::floor_mod(a, b)));
  if (!a.type().is_float()) return a / b - rounds_up;
  // The plain quotient may have been rounded up to a whole number, as 1 / 0.1 is.
  const Expr whole = round((a - a % b) / b - rounds_up);
  return select(eq(b, 0), a / b, select(eq(whole, 0), a / b * 0.0, whole));
}

Expr floor_remainder(Expr a, Expr b) {
  if (!a.type().is_index()) return ops::floor_mod(a, b);
  if (is_uniform(b) || proves(b > 0)) return a % b;
  return cast(kIndex, ops::floor_mod(cast(DType::I64, a), cast(DType::I64, b)));
}

Expr times(Expr a, Expr b) {
  if (!a.type().is_index()) return a * b;
  const Polynomial left(a);
  const Polynomial right(b);
  const auto degree = [](const Polynomial& p) {
    size_t most = 0;
    for (const Term& term : p.terms()) most = std::max(most, term.atoms.size());
    return most;
  };
  const auto largest = [](const Polynomial& p) {
    double most = 0;
    for (const Term& term : p.terms())
      most = std::max(most, std::abs(static_cast<double>(term.coefficient)));
    return most;
  };
  const bool is_known = a.is_literal() && b.is_literal();
  if (left.terms().size() * right.terms().size() > kMostTerms ||
      degree(left) + degree(right) > kMostDegree ||
      (!is_known && largest(left) * largest(right) > kLargestCoefficient))
    fail<ModelError>("this product of indices is too large; compute it as values, with u64(...)");
  return a * b;
}

/// What a function's operands may be.
enum Takes : uint8_t {
  kBools = 1,
  kIntegers = 2,  ///< Without kIndices, an index is taken as an i64.
  kIndices = 4,
  kFloats = 8,
  kNumbers = kIntegers | kIndices | kFloats,
  kBits = kBools | kIntegers,
  kAnything = kBools | kNumbers,
};

struct Function {
  int takes;
  size_t operands;
  std::function<Expr(const Exprs&)> formula;
};

Function of_one(int takes, Expr (*formula)(Expr)) {
  return {takes, 1, [=](const Exprs& x) { return formula(x[0]); }};
}
Function of_two(int takes, Expr (*formula)(Expr, Expr)) {
  return {takes, 2, [=](const Exprs& x) { return formula(x[0], x[1]); }};
}
Function plain(int takes, size_t operands, Op op) {
  return {takes, operands, [=](const Exprs& x) { return ir::apply(op, x); }};
}

const std::multimap<std::string_view, Function>& functions() {
  static const std::multimap<std::string_view, Function> table{
      {"+", plain(kNumbers, 2, Op::Add)},
      {"-", plain(kNumbers, 2, Op::Sub)},
      {"-", plain(kNumbers, 1, Op::Neg)},
      {"*", of_two(kNumbers, times)},
      {"/", plain(kFloats, 2, Op::Div)},
      {"//", of_two(kNumbers, floor_quotient)},
      {"%", of_two(kNumbers, floor_remainder)},
      {"**", of_two(kIntegers | kFloats, ops::power)},
      {"&", plain(kBits, 2, Op::And)},
      {"|", plain(kBits, 2, Op::Or)},
      {"^", plain(kBits, 2, Op::Xor)},
      {"~", plain(kBits, 1, Op::Not)},
      {"<<", plain(kIntegers, 2, Op::Shl)},
      {">>", plain(kIntegers, 2, Op::Shr)},
      {"and", plain(kBools, 2, Op::And)},
      {"or", plain(kBools, 2, Op::Or)},
      {"not", plain(kBools, 1, Op::Not)},
      {"==", plain(kAnything, 2, Op::Eq)},
      {"!=", of_two(kAnything, ne)},
      {"<", plain(kAnything, 2, Op::Lt)},
      {"<=", plain(kAnything, 2, Op::Le)},
      {">", of_two(kAnything, operator>)},
      {">=", of_two(kAnything, operator>=)},
      {"min", plain(kAnything, 2, Op::Min)},
      {"max", plain(kAnything, 2, Op::Max)},
      {"clamp", {kNumbers, 3, [](const Exprs& x) { return clamp(x[0], x[1], x[2]); }}},
      {"abs", plain(kNumbers, 1, Op::Abs)},
      {"sign", of_one(kIntegers | kFloats, ops::sign)},
      {"div", plain(kIntegers, 2, Op::Div)},
      {"rem", plain(kIntegers | kFloats, 2, Op::Rem)},
      {"fma", plain(kIntegers | kFloats, 3, Op::Fma)},
      {"pow", plain(kFloats, 2, Op::Pow)},
      {"sqrt", plain(kFloats, 1, Op::Sqrt)},
      {"rsqrt", of_one(kFloats, [](Expr x) { return 1.0 / sqrt(x); })},
      {"exp", plain(kFloats, 1, Op::Exp)},
      {"exp2", of_one(kFloats, [](Expr x) { return pow(ops::same_type(x, 2), x); })},
      {"expm1", of_one(kFloats, ops::expm1)},
      {"log", plain(kFloats, 1, Op::Log)},
      {"log2", of_one(kFloats, [](Expr x) { return log(x) / std::log(2.0); })},
      {"log10", of_one(kFloats, [](Expr x) { return log(x) / std::log(10.0); })},
      {"log1p", of_one(kFloats, ops::log1p)},
      {"sin", plain(kFloats, 1, Op::Sin)},
      {"cos", plain(kFloats, 1, Op::Cos)},
      {"tan", of_one(kFloats, ops::tan)},
      {"asin", of_one(kFloats, ops::asin)},
      {"acos", of_one(kFloats, ops::acos)},
      {"atan", of_one(kFloats, ops::atan)},
      {"sinh", of_one(kFloats, ops::sinh)},
      {"cosh", of_one(kFloats, ops::cosh)},
      {"tanh", plain(kFloats, 1, Op::Tanh)},
      {"asinh", of_one(kFloats, ops::asinh)},
      {"acosh", of_one(kFloats, ops::acosh)},
      {"atanh", of_one(kFloats, ops::atanh)},
      {"erf", plain(kFloats, 1, Op::Erf)},
      {"relu", of_one(kNumbers, [](Expr x) { return max(x, 0); })},
      {"sigmoid", of_one(kFloats, ops::sigmoid)},
      {"silu", of_one(kFloats, [](Expr x) { return x * ops::sigmoid(x); })},
      {"softplus", of_one(kFloats, ops::softplus)},
      {"gelu", of_one(kFloats, ops::gelu)},
      {"gelu_tanh", of_one(kFloats, ops::gelu_tanh)},
      {"floor", plain(kFloats, 1, Op::Floor)},
      {"ceil", plain(kFloats, 1, Op::Ceil)},
      {"round", plain(kFloats, 1, Op::Round)},
      {"trunc", of_one(kFloats, [](Expr x) { return select(x < 0, ceil(x), floor(x)); })},
      {"isnan", of_one(kFloats, is_nan)},
      {"isinf", of_one(kFloats, [](Expr x) { return eq(abs(x), highest(x.dtype())); })},
      {"isfinite", of_one(kFloats, [](Expr x) { return abs(x) < highest(x.dtype()); })},
  };
  return table;
}

void require_count(std::string_view name, size_t wanted, size_t given) {
  if (wanted == given) return;
  fail<ModelError>("{} takes {} operand{}, but has {}", quote(name), wanted, wanted == 1 ? "" : "s",
                   given);
}

const Function& function_named(std::string_view name, size_t operands) {
  const auto [first, last] = functions().equal_range(name);
  if (first == last) fail<ModelError>("there is no function {}", quote(name));
  for (auto entry = first; entry != last; ++entry) {
    if (entry->second.operands == operands) return entry->second;
  }
  require_count(name, first->second.operands, operands);
  return first->second;
}

[[noreturn]] void reject(std::string_view name, int takes, const Operand& operand) {
  const char* wanted = takes == kBools      ? "bools"
                       : takes == kFloats   ? "floats"
                       : takes == kBits     ? "integers or bools"
                       : takes == kIntegers ? "integers"
                                            : "numbers";
  const char* advice = takes == kBools          ? "compare it, as in x != 0"
                       : name == "/"            ? "convert it, as in f32(x), or use //"
                       : (takes & kFloats) != 0 ? "convert it, as in f32(x)"
                                                : "convert it, as in i32(x)";
  fail<ModelError>("{} takes {}, but found {}; {}", quote(name), wanted, describe(operand), advice);
}

/// Whether making `result` of `args` took a sum or a product that data could make overflow.
bool adds_overflow(Expr result, const Exprs& args) {
  return std::ranges::any_of(subexpressions({result}), [&](Expr part) {
    return may_overflow_on_data(part) && !contains(subexpressions(args), part);
  });
}

Expr evaluate(std::string_view name, const Function& function, Exprs args, const Operand& example) {
  const Type type = args[0].type();
  const int kind = type.is_bool() ? kBools : type.is_float() ? kFloats : kIntegers;
  if ((function.takes & kind) == 0) reject(name, function.takes, example);
  if (!type.is_index()) return function.formula(args);
  if ((function.takes & kIndices) != 0) {
    // The program checks that arithmetic on sizes fits. That on data wraps instead.
    if (const Expr exact = function.formula(args); !adds_overflow(exact, args)) return exact;
  }
  for (Expr& arg : args) arg = cast(DType::I64, arg);
  const Expr result = function.formula(args);
  return result.type().is_bool() ? result : cast(kIndex, result);
}

/// Arithmetic on numbers gives a number.
Operand fold(std::string_view name, const Function& function,
             const std::vector<Operand>& operands) {
  const bool is_real = function.takes == kFloats || (name == "**" && operands[1].expr.real() < 0);
  const Type type = is_real ? DType::F64 : untyped_type(operands);
  const auto in = [&](Type wanted) {
    const Exprs args = mapped(operands, [&](const Operand& x) { return typed(x.expr, wanted); });
    return evaluate(name, function, args, operands[0]);
  };
  const Expr result = in(type);
  if (result.type().is_bool()) return {result};
  const bool may_overflow = name == "+" || name == "-" || name == "*" || name == "**";
  if (!type.is_float() && may_overflow && std::abs(in(DType::F64).real() - result.real()) > 0x1p32)
    fail<ModelError>("the result does not fit 64 bits");
  return {result, true};
}

Expr explicit_cast(Type type, const Operand& operand) {
  return operand.is_untyped && converts(operand, type) ? typed(operand.expr, type)
                                                       : cast(type, operand.expr);
}

Expr reinterpreted(DType dtype, const Operand& operand) {
  const Expr value = settled(operand);
  if (size_of(dtype) != size_of(value.dtype())) {
    fail<ModelError>("a bitcast keeps the width, but {} has {} bytes and {} has {}",
                     to_string(value.type()), size_of(value.dtype()), name_of(dtype),
                     size_of(dtype));
  }
  if (dtype == DType::Bool && !value.type().is_bool())
    return cast(dtype, bitcast(DType::U8, value));
  return bitcast(dtype, cast(value.dtype(), value));
}

/// "as_u32"
std::optional<Type> bitcast_named(std::string_view name) {
  return name.starts_with("as_") && name != "as_index" ? type_named(name.substr(3)) : std::nullopt;
}

Operand apply_without_depth(std::string_view name, const std::vector<Operand>& operands) {
  if (const auto type = type_named(name)) {
    require_count(name, 1, operands.size());
    return {explicit_cast(*type, operands[0])};
  }
  if (const auto type = bitcast_named(name)) {
    require_count(name, 1, operands.size());
    return {reinterpreted(type->element, operands[0])};
  }
  if (name == "select") {
    require_count(name, 3, operands.size());
    const Exprs sides = unified({operands[1], operands[2]}, name);
    return {select(as_type(operands[0], DType::Bool, "the condition"), sides[0], sides[1])};
  }
  const Function& function = function_named(name, operands.size());
  const auto is_number = [](const Operand& x) { return x.is_untyped && x.expr.is_literal(); };
  if (std::ranges::all_of(operands, is_number)) return fold(name, function, operands);
  const auto example = std::ranges::find_if_not(operands, is_number);
  return {evaluate(name, function, unified(operands, name), *example)};
}

Operand deeper(Operand result, int depth) {
  result.depth = result.expr.args().empty() ? 0 : depth + 1;
  return result;
}

}  // namespace

Operand number_from(std::string_view text) {
  if (text == "true" || text == "false") return {boolean(text == "true")};
  const bool is_negative = text.starts_with('-');
  std::string digits(text.substr(is_negative ? 1 : 0));
  std::erase(digits, '_');
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const char* end = digits.data() + digits.size();
  const std::string shown = quote(text.substr(0, 40)) + (text.size() > 40 ? "..." : "");

  uint64_t whole = 0;
  const auto integer =
      std::from_chars(digits.data() + (is_hex ? 2 : 0), end, whole, is_hex ? 16 : 10);
  if (integer.ptr == end && integer.ec != std::errc::invalid_argument) {
    if (integer.ec != std::errc() || (is_negative && whole > uint64_t{1} << 63U))
      fail<ModelError>("the number {} does not fit 64 bits", shown);
    const auto bits = static_cast<int64_t>(is_negative ? -whole : whole);
    return {literal_from_bits(bits < 0 && !is_negative ? DType::U64 : kIndex, bits), true};
  }
  double real = 0;
  const auto parsed = std::from_chars(digits.data(), end, real);
  if (parsed.ptr != end || digits.empty())
    fail<ModelError>("expected a number, such as 3, 0.5, 1e-6 or 0xff, but found {}", shown);
  if (parsed.ec != std::errc()) fail<ModelError>("the number {} does not fit f64", shown);
  return {is_negative ? -real : real, true};
}

std::optional<Type> type_named(std::string_view name) {
  if (name == "index") return kIndex;
  for (const DType dtype : all_dtypes()) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

std::string describe(const Operand& operand) {
  if (operand.is_untyped && operand.expr.is_literal())
    return "the number " + number_text(operand.expr);
  const Type type = operand.is_untyped ? settled(operand).type() : operand.expr.type();
  return type.is_index() ? "an index" : to_string(type);
}

Expr settled(const Operand& operand) {
  const bool is_real = operand.is_untyped && operand.expr.type().is_float();
  return is_real ? typed(operand.expr, DType::F32) : operand.expr;
}

Expr as_type(const Operand& operand, Type type, std::string_view role) {
  if (converts(operand, type)) return converted(operand, type);
  const std::string wanted = to_string(type);
  fail<ModelError>(
      "{} must be {}, but is {}; {}", role, type.is_index() ? "an integer" : wanted,
      describe(operand),
      type.is_bool() ? "compare it, as in x != 0" : "convert it with " + wanted + "(...)");
}

Exprs unified(const std::vector<Operand>& operands, std::string_view what) {
  const Operand* leader = nullptr;
  for (const Operand& operand : operands) {
    if (operand.is_untyped) continue;
    if (leader == nullptr || (operand.expr.type().is_index() && converts(*leader, kIndex)))
      leader = &operand;
  }
  Type type = leader != nullptr ? leader->expr.type() : untyped_type(operands);
  if (leader == nullptr && type.is_float()) type = DType::F32;
  return mapped(operands, [&](const Operand& operand) {
    if (converts(operand, type)) return converted(operand, type);
    const Type wider = type.is_float() ? type : settled(operand).type();
    fail<ModelError>(
        "the operands of {} must have one type, but are {} and {}; convert one, as in {}(x)",
        quote(what), describe(*leader), describe(operand), to_string(wider));
  });
}

Operand apply_named(std::string_view function, const std::vector<Operand>& operands) {
  const Operand result = apply_without_depth(function, operands);
  return deeper(result, std::ranges::max(operands, {}, &Operand::depth).depth);
}

bool is_function(std::string_view name) {
  return name == "select" || functions().contains(name) || type_named(name) || bitcast_named(name);
}

Operand choice(Expr condition, const Operand& a, const Operand& b) {
  const bool is_untyped = a.is_untyped && b.is_untyped;
  const Type type = untyped_type({a, b});
  const Exprs sides =
      is_untyped ? Exprs{typed(a.expr, type), typed(b.expr, type)} : unified({a, b}, "if");
  // Converting an untyped choice goes down both sides, which stays cheap only while it is small.
  constexpr int kMostUntypedDepth = 12;
  const int depth = std::max(a.depth, b.depth);
  const Operand result = deeper({select(condition, sides[0], sides[1]), is_untyped}, depth);
  return depth < kMostUntypedDepth ? result : Operand{settled(result), false, result.depth};
}

}  // namespace plait::text
