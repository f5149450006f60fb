#include "codegen/c_family/spelling.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/fold.hpp"

namespace plait::codegen::c_family {
namespace {

using ir::Expr;
using ir::Op;

Precedence precedence_of(std::string_view symbol) {
  using enum Precedence;
  if (symbol == "||") return Or;
  if (symbol == "&&") return And;
  if (symbol == "+" || symbol == "-") return Sum;
  if (symbol == "*" || symbol == "/" || symbol == "%") return Product;
  const bool compares = symbol == "<" || symbol.ends_with('=');
  return compares ? Comparison : Bits;
}

Code number(std::string text) {
  const Precedence precedence = text.starts_with('-') ? Precedence::Unary : Precedence::Primary;
  return {std::move(text), precedence};
}

Code from_bits(DType dtype, const Code& bits) {
  return call(short_name(dtype) + "_from_bits", {bits});
}

/// The shortest digits that give the value back.
Code float_literal(Expr value, const Dialect& dialect) {
  const bool is_single = value.dtype() == DType::F32;
  if (!std::isfinite(value.real())) {
    const std::string_view suffix = is_single ? "" : dialect.long_suffix;
    return from_bits(value.dtype(), {fmt::format("{:#x}u{}", ir::stored_bits(value), suffix)});
  }
  std::string digits = is_single ? fmt::format("{}", static_cast<float>(value.real()))
                                 : fmt::format("{}", value.real());
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return number(is_single ? digits + "f" : digits);
}

Code integer_literal(Expr value, const Dialect& dialect) {
  const DType dtype = value.dtype();
  const int64_t bits = value.bits();
  const bool is_long =
      value.type().is_index() ? bits > INT32_MAX || bits < -INT32_MAX : size_of(dtype) == 8;
  const std::string_view suffix = is_long ? dialect.long_suffix : "";
  if (size_of(dtype) < 4) return number(std::to_string(bits));
  if (!is_signed(dtype)) return {fmt::format("{}u{}", static_cast<uint64_t>(bits), suffix)};
  // C has no negative literals, and the magnitude of this one does not fit its type.
  if (bits == ir::lowest(dtype).bits())
    return {fmt::format("{}{} - 1", bits + 1, suffix), Precedence::Sum};
  return number(fmt::format("{}{}", bits, suffix));
}

Code on_bools(Op op, const Code& a, const Code& b) {
  switch (op) {
    case Op::Not: return prefix("!", a);
    case Op::And:
    case Op::Mul:
    case Op::Min: return infix(a, "&&", b);
    case Op::Or:
    case Op::Max: return infix(a, "||", b);
    case Op::Xor:
    case Op::Add:
    case Op::Sub: return infix(a, "!=", b);
    default: fail<InternalError>("internal error: {} of bools", ir::info(op).name);
  }
}

Code on_floats(Op op, DType dtype, const Codes& operands, const Dialect& dialect) {
  const auto library = [&](std::string_view name) {
    return call(fmt::format("{}{}", name, dtype == DType::F32 ? dialect.float_suffix : ""),
                operands);
  };
  switch (op) {
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div: return infix(operands[0], ir::info(op).symbol, operands[1]);
    case Op::Neg: return prefix("-", operands[0]);
    case Op::Min:
    case Op::Max: return call(fmt::format("{}_{}", ir::info(op).name, name_of(dtype)), operands);
    case Op::Rem: return library("fmod");
    case Op::Abs: return library("fabs");
    case Op::Round: return library("rint");
    default: return library(ir::info(op).name);
  }
}

/// Whether C's own operator is certain to give the IR's result, in the operands' type.
bool has_operator(Expr e) {
  const DType dtype = e.dtype();
  const bool wraps = dtype == DType::U32 || dtype == DType::U64;
  const int64_t right = e.args().back().integer().value_or(-1);
  const bool is_count = right >= 0 && right < bit_width(dtype);
  switch (e.op()) {
    case Op::And:
    case Op::Or:
    case Op::Xor: return true;
    case Op::Add:
    case Op::Sub:
    case Op::Mul: return wraps;
    case Op::Div:
    case Op::Rem: return right > 0;
    case Op::Shl: return wraps && is_count;
    case Op::Shr: return is_count;
    default: return false;
  }
}

}  // namespace

std::string Code::within(Precedence least) const {
  return precedence >= least ? text : "(" + text + ")";
}

Code infix(const Code& a, std::string_view symbol, const Code& b) {
  using enum Precedence;
  const Precedence own = precedence_of(symbol);
  const auto next = static_cast<Precedence>(static_cast<int>(own) + 1);
  const auto operand = [&](const Code& code, bool is_left) {
    if (own == Bits) return code.within(Unary);
    if (own == Or || own == And) return code.within(code.precedence == own ? own : Comparison);
    return code.within(is_left && own != Comparison ? own : next);
  };
  return {fmt::format("{} {} {}", operand(a, true), symbol, operand(b, false)), own};
}

Code prefix(std::string_view symbol, const Code& a) {
  const bool would_merge = symbol == "-" && a.text.starts_with('-');
  return {std::string(symbol) + a.within(would_merge ? Precedence::Primary : Precedence::Unary),
          Precedence::Unary};
}

Code choice(const Code& condition, const Code& a, const Code& b) {
  return {fmt::format("{} ? {} : {}", condition.within(Precedence::Comparison),
                      a.within(Precedence::Comparison), b.text),
          Precedence::Choice};
}

Code call(std::string_view function, const Codes& args) {
  return {fmt::format("{}({})", function, join(args, ", ", [](const Code& a) { return a.text; }))};
}

Code element(const Code& pointer, const Code& index) {
  return {fmt::format("{}[{}]", pointer.within(Precedence::Primary), index.text)};
}

Code converted(std::string_view type, const Code& value) {
  return prefix(fmt::format("({})", type), value);
}

std::string short_name(ir::Type type) {
  return type.is_index() ? "index" : std::string(name_of(type.element));
}

std::string type_name(ir::Type type) {
  if (type.is_index()) return "index_t";
  if (type.element == DType::F32) return "float";
  return type.element == DType::F64 ? "double" : short_name(type);
}

std::string stored_name(DType dtype) { return type_name(dtype == DType::Bool ? DType::U8 : dtype); }

Code literal(Expr value, const Dialect& dialect) {
  if (value.type().is_bool()) return {value.is_true() ? "true" : "false"};
  if (is_narrow(value.dtype())) return {fmt::format("{:#x}", ir::stored_bits(value))};
  return value.type().is_float() ? float_literal(value, dialect) : integer_literal(value, dialect);
}

Code elementwise(Expr e, const Codes& operands, const Dialect& dialect) {
  const Op op = e.op();
  const DType dtype = e.arg(0).dtype();
  const ir::OpInfo& info = ir::info(op);
  ensure(!is_narrow(dtype), "{} of {} reached code generation", info.name, name_of(dtype));
  if (op == Op::Eq || op == Op::Lt || op == Op::Le)
    return infix(operands[0], info.symbol, operands[1]);
  if (dtype == DType::Bool) return on_bools(op, operands.front(), operands.back());
  if (is_float(dtype)) return on_floats(op, dtype, operands, dialect);
  if (op == Op::Not) return converted(type_name(dtype), prefix("~", operands[0]));
  if (has_operator(e)) return infix(operands[0], info.symbol, operands[1]);
  return call(fmt::format("{}_{}", info.name, name_of(dtype)), operands);
}

Code cast(DType to, ir::Type source, const Code& value) {
  if (source == to) return value;
  const DType from = source.element;
  const auto defined = [&] {
    return call(fmt::format("{}_from_{}", name_of(to), name_of(from)), {value});
  };
  if (is_narrow(to) || is_narrow(from)) {
    for (const DType dtype : {to, from}) {
      ensure(!is_narrow(dtype) || size_of(dtype) == 2, "a cast of {} reached code generation",
             name_of(dtype));
    }
    if (to == DType::F32 || from == DType::F32) return defined();
    return cast(to, DType::F32, cast(DType::F32, source, value));
  }
  if (to == DType::Bool) return infix(value, "!=", {"0"});
  return is_float(from) && !is_float(to) ? defined() : converted(type_name(to), value);
}

Code bitcast(DType to, DType from, const Code& value) {
  const auto is_real = [](DType dtype) { return is_float(dtype) && !is_narrow(dtype); };
  if (to == from) return value;
  if (to == DType::Bool) return infix(value, "!=", {"0"});
  if (is_real(to)) return from_bits(to, value);
  if (!is_real(from)) return converted(type_name(to), value);
  const Code bits = call("bits_of_" + short_name(from), {value});
  return is_signed(to) ? converted(type_name(to), bits) : bits;
}

}  // namespace plait::codegen::c_family
