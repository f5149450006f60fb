#include "codegen/nki/expressions.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ranges>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/real_text.hpp"

namespace plait::codegen::nki {

using namespace ir;

namespace {

enum Precedence : uint8_t { kChoice = 1, kOr, kAnd, kNot, kComparison, kSum, kProduct, kAtom };

/// Python's keywords, and the names that a module uses.
constexpr std::string_view kReserved =
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield bool float int max min range math ml_dtypes nisa nki nl np run weights require "
    "launch call "
    "checked divide erf take_where to_integer CheckFailed CHECKS";

std::string enclosed(std::string text, int precedence, int context) {
  return precedence < context ? "(" + text + ")" : std::move(text);
}

bool is_negative(Expr term) {
  const Expr factor = term.op() == Op::Mul ? term.arg(0) : term;
  return factor.is_literal() && factor.bits() < 0;
}

/// NKI's parser knows the words "NaN", "inf" and "-inf", and takes any other for 0.
std::string float_text(Expr e) {
  if (std::isnan(e.real())) return "float(\"NaN\")";
  return std::isfinite(e.real()) ? real_text(e) : fmt::format("float(\"{}\")", real_text(e));
}

std::string_view function_for(Op op) {
  switch (op) {
    case Op::Rem: return "fmod";
    case Op::FloorDiv: return "floor_divide";
    case Op::FloorMod: return "mod";
    case Op::Min: return "minimum";
    case Op::Max: return "maximum";
    case Op::Pow: return "power";
    case Op::Neg: return "negative";
    case Op::And: return "bitwise_and";
    case Op::Or: return "bitwise_or";
    case Op::Xor: return "bitwise_xor";
    case Op::Not: return "invert";
    case Op::Shl: return "left_shift";
    case Op::Shr: return "right_shift";
    case Op::Select: return "where";
    case Op::Abs: return "abs";
    case Op::Sqrt: return "sqrt";
    case Op::Exp: return "exp";
    case Op::Log: return "log";
    case Op::Tanh: return "tanh";
    case Op::Sin: return "sin";
    case Op::Cos: return "cos";
    case Op::Floor: return "floor";
    case Op::Ceil: return "ceil";
    case Op::Round: return "rint";
    default: fail<InternalError>("internal error: Python has no {}", info(op).name);
  }
}

}  // namespace

std::string string_literal(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') result += '\\';
    result += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return result + '"';
}

std::string_view dtype_name(DType dtype) {
  using enum DType;
  constexpr std::pair<DType, std::string_view> kNames[] = {{F32, "float32"},
                                                           {F64, "float64"},
                                                           {F16, "float16"},
                                                           {BF16, "bfloat16"},
                                                           {Bool, "bool"},
                                                           {I8, "int8"},
                                                           {I16, "int16"},
                                                           {I32, "int32"},
                                                           {I64, "int64"},
                                                           {U8, "uint8"},
                                                           {U16, "uint16"},
                                                           {U32, "uint32"},
                                                           {U64, "uint64"},
                                                           {I4, "int4"},
                                                           {U4, "uint4"},
                                                           {I2, "int2"},
                                                           {U2, "uint2"},
                                                           {F8E4M3FN, "float8_e4m3fn"},
                                                           {F8E4M3FNUZ, "float8_e4m3fnuz"},
                                                           {F8E5M2, "float8_e5m2"},
                                                           {F8E5M2FNUZ, "float8_e5m2fnuz"},
                                                           {F4E2M1, "float4_e2m1fn"},
                                                           {F8E8M0, "float8_e8m0fnu"}};
  return std::ranges::find(kNames, dtype, &std::pair<DType, std::string_view>::first)->second;
}

std::string numpy_type(DType dtype) {
  if (dtype == DType::Bool) return "np.bool_";
  return fmt::format("{}.{}", is_narrow(dtype) && dtype != DType::F16 ? "ml_dtypes" : "np",
                     dtype_name(dtype));
}

Speller::Speller(Place place, std::set<std::string>& helpers) : place_(place), helpers_(helpers) {
  for (const auto word : std::views::split(kReserved, ' '))
    taken_.emplace(word.begin(), word.end());
}

std::string Speller::fresh(std::string_view wanted) {
  constexpr size_t kLongestName = 32;
  std::string stem(wanted.substr(0, kLongestName));
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c > 0x7f || std::isalnum(c) == 0; }, '_');
  if (stem.empty() || std::isalpha(stem[0]) == 0 || stem.starts_with("plait_")) stem = "n_" + stem;
  std::string name = stem;
  for (int number = 1; !taken_.insert(name).second; ++number) name = stem + std::to_string(number);
  return name;
}

void Speller::with_local_names(const std::function<void()>& code) {
  std::set<std::string> before = taken_;
  code();
  taken_ = std::move(before);
}

std::string Speller::list(std::span<const Expr> items) {
  return join(items, ", ", [&](Expr e) { return text(e, 0); });
}

std::string Speller::shape(std::span<const Expr> items) {
  return items.empty() ? "(1,)" : fmt::format("({}{})", list(items), items.size() == 1 ? "," : "");
}

/// A kernel sees bools as bytes.
std::string Speller::type(DType dtype) {
  if (place_ == Place::Kernel)
    return fmt::format("nl.{}", dtype_name(dtype == DType::Bool ? DType::U8 : dtype));
  std::string name = numpy_type(dtype);
  if (name.starts_with("ml_dtypes")) helpers_.insert("ml_dtypes");
  return name;
}

std::string Speller::helper(const std::string& name, const std::string& arguments) {
  helpers_.insert(name);
  return fmt::format("{}({})", name, arguments);
}

std::string Speller::text(Expr e, int context) {
  if (e.is_literal()) return literal(e);
  if (const auto known = names_.find(e); known != names_.end()) return known->second;
  const bool is_index = e.type().is_index();
  switch (e.op()) {
    case Op::Var: return names_[e] = fresh(e.name());
    case Op::Call: return call(e);
    case Op::Cast: return cast(e);
    case Op::Add: return is_index ? sum(e, context) : infix(e, "+", kSum, context);
    case Op::Sub: return infix(e, "-", kSum, context);
    case Op::Mul: return is_index ? sum(e, context) : infix(e, "*", kProduct, context);
    case Op::Eq: return infix(e, "==", kComparison, context);
    case Op::Lt: return infix(e, "<", kComparison, context);
    case Op::Le: return infix(e, "<=", kComparison, context);
    default: break;
  }
  const bool is_plain = place_ != Place::Arrays && (is_index || e.type().is_bool());
  return is_plain ? plain(e, context) : array_operation(e, context);
}

std::string Speller::literal(Expr e) {
  if (e.type().is_index()) return std::to_string(e.bits());
  if (e.type().is_bool()) return e.is_true() ? "True" : "False";
  const std::string number = e.type().is_float() ? float_text(e)
                             : e.dtype() == DType::U64
                                 ? std::to_string(static_cast<uint64_t>(e.bits()))
                                 : std::to_string(e.bits());
  return place_ == Place::Kernel ? number : fmt::format("{}({})", type(e.dtype()), number);
}

/// A polynomial, with what is subtracted last, and a constant after the terms of its sign.
std::string Speller::sum(Expr e, int context) {
  Exprs terms = e.op() == Op::Add ? e.args() : Exprs{e};
  std::ranges::stable_sort(terms, {},
                           [](Expr t) { return std::pair(is_negative(t), t.is_literal()); });
  std::string result;
  for (Expr term : terms) {
    Exprs factors = term.op() == Op::Mul ? term.args() : Exprs{term};
    if (is_negative(term)) factors[0] = -factors[0];
    if (factors.size() > 1 && factors[0] == Expr(1)) factors.erase(factors.begin());
    const bool stands_alone = factors.size() == 1 && !(result.empty() && is_negative(term));
    result += result.empty() ? (is_negative(term) ? "-" : "") : is_negative(term) ? " - " : " + ";
    result +=
        join(factors, " * ", [&](Expr f) { return text(f, stands_alone ? kProduct : kAtom); });
  }
  return enclosed(result, terms.size() > 1 || is_negative(terms[0]) ? kSum : kProduct, context);
}

std::string Speller::infix(Expr e, std::string_view symbol, int precedence, int context) {
  const std::string left = text(e.arg(0), precedence + (precedence == kComparison ? 1 : 0));
  const std::string right = text(e.arg(1), precedence + 1);
  return enclosed(fmt::format("{} {} {}", left, symbol, right), precedence, context);
}

/// On Python's own integers and bools.
std::string Speller::plain(Expr e, int context) {
  switch (e.op()) {
    case Op::FloorDiv:
    case Op::FloorMod: {
      const char* symbol = e.op() == Op::FloorDiv ? "//" : "%";
      if (proves(e.arg(1) > 0)) return infix(e, symbol, kProduct, context);
      const std::string dividend = text(e.arg(0), kProduct);
      return enclosed(fmt::format("{} {} ({} or 1)", dividend, symbol, text(e.arg(1), kAnd)),
                      kProduct, context);
    }
    case Op::Min: return fmt::format("min({})", list(e.args()));
    case Op::Max: return fmt::format("max({})", list(e.args()));
    case Op::And: return infix(e, "and", kAnd, context);
    case Op::Or: return infix(e, "or", kOr, context);
    case Op::Xor: return infix(e, "!=", kComparison, context);
    case Op::Not:
      if (e.arg(0).op() == Op::Eq) return infix(e.arg(0), "!=", kComparison, context);
      return enclosed("not " + text(e.arg(0), kNot), kNot, context);
    case Op::Select: {
      const auto parts = mapped(e.args(), [&](Expr arg) { return text(arg, kOr); });
      return enclosed(fmt::format("{} if {} else {}", parts[1], parts[0], parts[2]), kChoice,
                      context);
    }
    default: return "int(" + array_operation(e, 0) + ")";
  }
}

std::string Speller::cast(Expr e) {
  const std::string from = text(e.arg(0), 0);
  if (place_ == Place::Kernel)
    return fmt::format("{}({})", e.type().is_float() ? "float" : "int", from);
  const std::string to = type(e.dtype());
  const std::string result =
      e.arg(0).type().is_float() && is_integer(e.dtype())
          ? helper("to_integer", from + ", " + list(Exprs{lowest(e.dtype()), highest(e.dtype())}))
          : fmt::format("np.asarray({}).astype({})", from, to);
  return place_ == Place::Entry && e.type().is_index() ? "int(" + result + ")" : result;
}

std::string Speller::array_operation(Expr e, int context) {
  const auto arg = [&](size_t position) { return text(e.arg(position), 0); };
  switch (e.op()) {
    case Op::Div:
      return e.type().is_float() ? infix(e, "/", kProduct, context)
                                 : helper("divide", list(e.args()));
    case Op::Fma: return text(e.arg(0) * e.arg(1) + e.arg(2), context);
    case Op::Erf: return helper("erf", arg(0));
    case Op::Bitcast: return fmt::format("np.asarray({}).view({})", arg(0), type(e.dtype()));
    case Op::Checked:
      return helper("checked", fmt::format("{}, {}", list(e.args()), e.immediate()));
    case Op::Load:
      if (!e.arg(2).is_true()) return helper("take_where", list(e.args()));
      return fmt::format("np.take({})", list(std::span(e.args()).first(2)));
    default: return fmt::format("np.{}({})", function_for(e.op()), list(e.args()));
  }
}

/// The builtins of ir/trainium/tile.hpp.
std::string Speller::call(Expr e) {
  const std::string& name = e.name();
  const std::vector<std::string> a = mapped(e.args(), [&](Expr arg) { return text(arg, 0); });
  if (name.ends_with('=')) return name + a[0];
  if (name.starts_with("op.")) return "nl." + name.substr(3);
  if (name.starts_with("setting.")) return "nisa." + name.substr(8);
  if (name == "sbuf" || name == "psum")
    return fmt::format("nl.ndarray(({}, {}), {}, buffer=nl.{})", a[0], a[1], type(e.dtype()), name);
  if (name == "size") return fmt::format("{}.shape[{}]", a[0], a[1]);
  if (name == "matrix") return fmt::format("{}.reshape(({}, {}))", a[0], a[1], a[2]);
  if (name == "slice") return fmt::format("{}[{}:{}, {}:{}]", a[0], a[1], a[2], a[3], a[4]);
  if (name == "pattern") return fmt::format("{}.ap(pattern={}, offset={})", a[0], a[1], a[2]);
  if (name == "gathered") {
    return fmt::format("{}.ap(pattern={}, offset={}, vector_offset={}, indirect_dim=0)", a[0], a[1],
                       a[2], a[3]);
  }
  if (name == "list") return "[" + list(e.args()) + "]";
  if (name == "push") return fmt::format("{}.append({})", a[0], a[1]);
  if (name == "item") return fmt::format("{}[{}]", a[0], a[1]);
  if (name == "zeros") return "[0] * " + a[0];
  ensure(name == "every", "Python has no {}", name);
  std::string units;
  for (int64_t later = 0; later < e.arg(1).bits(); ++later) units += ", None";
  return fmt::format("np.arange({}){}", a[0], units.empty() ? "" : "[:" + units + "]");
}

}  // namespace plait::codegen::nki
