#include "ir/fold.hpp"

#include <cmath>

#include "base/dispatch.hpp"
#include "base/error.hpp"
#include "base/narrow.hpp"

namespace plait::ir {
namespace {

[[noreturn]] void cannot_fold(Op op, Type type) {
  fail<InternalError>("internal error: {} does not take {}", info(op).name, name_of(type.element));
}

/// The literal of an integer type whose low bits are those of `bits`.
Expr wrapped(Type type, uint64_t bits) {
  if (type.is_bool()) return boolean((bits & 1U) != 0);
  if (is_narrow(type.element)) {
    return literal_from_bits(type, static_cast<int64_t>(decode(type.element, bits)));
  }
  return with_storage_type(type.element, [&]<class T>(T) {
    return literal_from_bits(type, static_cast<int64_t>(static_cast<T>(bits)));
  });
}

Expr rounded(Type type, double value) {
  if (carrier_of(type.element) == DType::F32) value = static_cast<float>(value);
  return literal_from_bits(type, std::bit_cast<int64_t>(value));
}

Expr fold_floats(Op op, Type type, const Exprs& args) {
  const double a = args[0].real();
  const double b = args.size() > 1 ? args[1].real() : 0;
  switch (op) {
    case Op::Add: return rounded(type, a + b);
    case Op::Sub: return rounded(type, a - b);
    case Op::Mul: return rounded(type, a * b);
    case Op::Div: return rounded(type, a / b);
    case Op::Rem: return rounded(type, std::fmod(a, b));
    case Op::Min: return rounded(type, a < b || std::isnan(a) ? a : b);
    case Op::Max: return rounded(type, a > b || std::isnan(a) ? a : b);
    case Op::Pow: return rounded(type, std::pow(a, b));
    case Op::Fma:
      if (type.element == DType::F64) return rounded(type, std::fma(a, b, args[2].real()));
      return rounded(type, std::fmaf(float(a), float(b), float(args[2].real())));
    case Op::Neg: return rounded(type, -a);
    case Op::Abs: return rounded(type, std::abs(a));
    case Op::Eq: return boolean(a == b);
    case Op::Lt: return boolean(a < b);
    case Op::Le: return boolean(a <= b);
    case Op::Sqrt: return rounded(type, std::sqrt(a));
    case Op::Exp: return rounded(type, std::exp(a));
    case Op::Log: return rounded(type, std::log(a));
    case Op::Tanh: return rounded(type, std::tanh(a));
    case Op::Erf: return rounded(type, std::erf(a));
    case Op::Sin: return rounded(type, std::sin(a));
    case Op::Cos: return rounded(type, std::cos(a));
    case Op::Floor: return rounded(type, std::floor(a));
    case Op::Ceil: return rounded(type, std::ceil(a));
    case Op::Round: return rounded(type, std::nearbyint(a));
    default: cannot_fold(op, type);
  }
}

/// Wide enough that no operation on 64-bit integers of either sign overflows before it is wrapped.
__extension__ using Wide = __int128;

Wide wide(Expr e) {
  return e.dtype() == DType::U64 ? Wide{static_cast<uint64_t>(e.bits())} : Wide{e.bits()};
}

Wide floor_mod(Wide a, Wide b) { return ((a % b) + b) % b; }

Expr fold_integers(Op op, Type type, const Exprs& args) {
  const Wide a = wide(args[0]);
  const Wide b = args.size() > 1 ? wide(args[1]) : 0;
  const auto result = [&](Wide value) { return wrapped(type, static_cast<uint64_t>(value)); };
  const auto product = static_cast<uint64_t>(a) * static_cast<uint64_t>(b);
  const bool shifts_out = b < 0 || b >= bit_width(type.element);
  switch (op) {
    case Op::Add: return result(a + b);
    case Op::Sub: return result(a - b);
    case Op::Mul: return result(product);
    case Op::Fma: return result(product + wide(args[2]));
    case Op::Div: return result(b == 0 ? 0 : a / b);
    case Op::Rem: return result(b == 0 ? 0 : a % b);
    case Op::FloorDiv: return result(b == 0 ? 0 : (a - floor_mod(a, b)) / b);
    case Op::FloorMod: return result(b == 0 ? 0 : floor_mod(a, b));
    case Op::Min: return result(a < b ? a : b);
    case Op::Max: return result(a > b ? a : b);
    case Op::Neg: return result(-a);
    case Op::Abs: return result(a < 0 ? -a : a);
    case Op::And: return result(a & b);
    case Op::Or: return result(a | b);
    case Op::Xor: return result(a ^ b);
    case Op::Not: return result(~a);
    case Op::Shl: return result(shifts_out ? 0 : static_cast<uint64_t>(a) << static_cast<int>(b));
    case Op::Shr: return result(a >> (shifts_out ? 127 : static_cast<int>(b)));
    case Op::Eq: return boolean(a == b);
    case Op::Lt: return boolean(a < b);
    case Op::Le: return boolean(a <= b);
    default: cannot_fold(op, type);
  }
}

Expr saturated(Type type, double value) {
  if (std::isnan(value)) return wrapped(type, 0);
  const Expr low = lowest(type.element);
  const Expr high = highest(type.element);
  if (value <= low.real()) return literal_from_bits(type, low.bits());
  if (value >= high.real()) return literal_from_bits(type, high.bits());
  return wrapped(type, static_cast<uint64_t>(static_cast<Wide>(value)));
}

}  // namespace

Expr fold(Op op, const Exprs& args) {
  if (op == Op::Select) return args[0].is_true() ? args[1] : args[2];
  const Type type = args[0].type();
  return type.is_float() ? fold_floats(op, type, args) : fold_integers(op, type, args);
}

Expr fold_literal(Type type, Expr value) {
  if (type.is_bool()) return boolean(value.real() != 0);
  if (value.type().is_float()) {
    return type.is_float() ? rounded(type, value.real()) : saturated(type, value.real());
  }
  if (carrier_of(type.element) == DType::F32) return rounded(type, static_cast<float>(wide(value)));
  if (type.is_float()) return rounded(type, value.real());
  return wrapped(type, static_cast<uint64_t>(value.bits()));
}

Expr fold_cast(Type type, Expr value) {
  if (!is_narrow_float(type.element) || value.type().is_index()) return fold_literal(type, value);
  return rounded(type, decode(type.element, encode(type.element, value.real())));
}

Expr fold_bitcast(DType dtype, Expr value) {
  const uint64_t bits = stored_bits(value);
  if (is_narrow_float(dtype)) return rounded(dtype, decode(dtype, bits));
  if (dtype == DType::F32) return rounded(dtype, std::bit_cast<float>(static_cast<uint32_t>(bits)));
  if (dtype == DType::F64) return rounded(dtype, std::bit_cast<double>(bits));
  if (dtype == DType::Bool) return boolean(bits != 0);
  return wrapped(dtype, bits);
}

uint64_t stored_bits(Expr literal) {
  const DType dtype = literal.dtype();
  if (is_narrow_float(dtype)) return encode(dtype, literal.real());
  if (dtype == DType::F32) return std::bit_cast<uint32_t>(static_cast<float>(literal.real()));
  return static_cast<uint64_t>(literal.bits()) & (~uint64_t{0} >> (64 - bit_width(dtype)));
}

}  // namespace plait::ir
