#include "codegen/llvm/operations.hpp"

#include <bit>
#include <cmath>

#include "base/narrow.hpp"
#include "base/support.hpp"

namespace plait::codegen {
namespace {

using ir::Op;
using ir::Type;

int bits_of(Type type) { return 8 * size_of(type.element); }

Value zero(Builder& builder, Type type) { return LLVMConstNull(builder.type(type)); }

bool is_constant_number(Builder& builder, Value value) {
  if (LLVMIsConstant(value) == 0) return false;
  return LLVMIsNull(builder.compare(LLVMRealUNO, value, value)) != 0;
}

bool is_mutable_variable(Value value) {
  return LLVMIsALoadInst(value) != nullptr &&
         LLVMIsAAllocaInst(LLVMGetOperand(value, 0)) != nullptr;
}

Value float_extreme(Builder& builder, Op op, Type type, Value a, Value b) {
  if (builder.cpu().triple.starts_with("aarch64")) {
    const char* name = op == Op::Min ? "llvm.minimum" : "llvm.maximum";
    return builder.intrinsic(name, {builder.type(type)}, {a, b});
  }
  // This select is one x86 instruction. It gives `b` if either is NaN, so only `a` needs a test.
  // A test of a running extreme would lengthen the chain that each step waits for.
  if (is_constant_number(builder, b) || is_mutable_variable(a)) std::swap(a, b);
  Value a_wins = builder.compare(op == Op::Min ? LLVMRealOLT : LLVMRealOGT, a, b);
  Value extreme = builder.select(a_wins, a, b);
  if (is_constant_number(builder, a)) return extreme;
  // Choosing the NaN that has every bit set takes an `or`, which is cheaper than a blend.
  Value nan = LLVMConstAllOnes(builder.type(type));
  return builder.select(builder.compare(LLVMRealUNO, a, a), nan, extreme);
}

/// Calls the C library once for each lane.
Value library_call(Builder& builder, std::string name, Type type, const Values& operands) {
  if (type.element == DType::F32) name += 'f';
  return builder.each_lane(type, [&](int i) {
    const Values args = mapped(operands, [&](Value operand) { return builder.lane(operand, i); });
    Value call = builder.call(name, builder.type(type.scalar()), args);
    // Nothing reads errno, so the call may be shared and hoisted: memory(none).
    LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, builder.attribute("memory", 0));
    return call;
  });
}

Value on_floats(Builder& builder, Op op, Type type, const Values& operands) {
  Value a = operands.front();
  Value b = operands.back();
  const auto intrinsic = [&](std::string_view name) {
    return builder.intrinsic(name, {builder.type(type)}, operands);
  };
  switch (op) {
    case Op::Add: return LLVMBuildFAdd(builder, a, b, "");
    case Op::Sub: return LLVMBuildFSub(builder, a, b, "");
    case Op::Mul: return LLVMBuildFMul(builder, a, b, "");
    case Op::Div: return LLVMBuildFDiv(builder, a, b, "");
    case Op::Rem: return LLVMBuildFRem(builder, a, b, "");
    case Op::Min:
    case Op::Max: return float_extreme(builder, op, type, a, b);
    case Op::Fma: return intrinsic(builder.cpu().has_fma ? "llvm.fma" : "llvm.fmuladd");
    case Op::Neg: return LLVMBuildFNeg(builder, a, "");
    case Op::Abs: return intrinsic("llvm.fabs");
    case Op::Eq: return builder.compare(LLVMRealOEQ, a, b);
    case Op::Lt: return builder.compare(LLVMRealOLT, a, b);
    case Op::Le: return builder.compare(LLVMRealOLE, a, b);
    case Op::Sqrt: return intrinsic("llvm.sqrt");
    case Op::Floor: return intrinsic("llvm.floor");
    case Op::Ceil: return intrinsic("llvm.ceil");
    case Op::Round: return intrinsic("llvm.roundeven");
    case Op::Pow: return library_call(builder, "pow", type, operands);
    case Op::Exp: return library_call(builder, "exp", type, operands);
    case Op::Log: return library_call(builder, "log", type, operands);
    case Op::Tanh: return library_call(builder, "tanh", type, operands);
    case Op::Erf: return library_call(builder, "erf", type, operands);
    case Op::Sin: return library_call(builder, "sin", type, operands);
    case Op::Cos: return library_call(builder, "cos", type, operands);
    default: fail<InternalError>("internal error: {} of floats", ir::info(op).name);
  }
}

/// Of 64-bit integers below 2^52, which are the low bits of doubles from that power on.
Value divide_mantissas(Builder& builder, bool remainder, Type type, Value a, Value b) {
  const Type real = Type(DType::F64).with_lanes(type.lanes);
  Value power = builder.real(real, 0x1p52);
  const auto with_power_flipped = [&](Value value, Type to) {
    const auto bits = [&](Value v) { return LLVMBuildBitCast(builder, v, builder.type(type), ""); };
    Value flipped = LLVMBuildXor(builder, bits(value), bits(power), "");
    return LLVMBuildBitCast(builder, flipped, builder.type(to), "");
  };
  const auto on = [&](Op op, const Values& args) { return on_floats(builder, op, real, args); };
  a = on(Op::Sub, {with_power_flipped(a, real), power});
  b = on(Op::Sub, {with_power_flipped(b, real), power});
  Value quotient = on(Op::Floor, {on(Op::Div, {a, b})});
  Value result = remainder ? on(Op::Sub, {a, on(Op::Mul, {quotient, b})}) : quotient;
  return with_power_flipped(on(Op::Add, {result, power}), type);
}

/// For a divisor that cannot trap. No processor divides vectors of integers, but a quotient of
/// floats that hold them exactly has the same whole part.
Value divide(Builder& builder, bool remainder, bool has_sign, Type type, Value a, Value b) {
  const auto as_integers = [&] {
    if (remainder) return (has_sign ? LLVMBuildSRem : LLVMBuildURem)(builder, a, b, "");
    return (has_sign ? LLVMBuildSDiv : LLVMBuildUDiv)(builder, a, b, "");
  };
  if (!type.is_vector() || !builder.cpu().has_fma) return as_integers();
  if (bits_of(type) == 64) {
    Value is_large = builder.compare(LLVMIntUGE, LLVMBuildOr(builder, a, b, ""),
                                     builder.integer(type, int64_t{1} << 52));
    Value usual = divide_mantissas(builder, remainder, type, a, b);
    return builder.only_if(any_lane(builder, is_large), as_integers, usual);
  }
  // LLVM multiplies instead.
  if (LLVMIsConstant(b) != 0) return as_integers();
  const Type real = Type(bits_of(type) == 32 ? DType::F64 : DType::F32).with_lanes(type.lanes);
  Value dividend = convert(builder, a, type, real);
  Value ratio = LLVMBuildFDiv(builder, dividend, convert(builder, b, type, real), "");
  Value quotient =
      LLVMBuildCast(builder, has_sign ? LLVMFPToSI : LLVMFPToUI, ratio, builder.type(type), "");
  return remainder ? LLVMBuildSub(builder, a, LLVMBuildMul(builder, quotient, b, ""), "")
                   : quotient;
}

Value divide_unsigned(Builder& builder, bool remainder, Type type, Value a, Value b) {
  Value by_zero = builder.compare(LLVMIntEQ, b, zero(builder, type));
  Value divisor = builder.select(by_zero, builder.integer(type, 1), b);
  Value result = divide(builder, remainder, /*has_sign=*/false, type, a, divisor);
  return remainder ? result : builder.select(by_zero, zero(builder, type), result);
}

Value divide_signed(Builder& builder, bool remainder, Type type, Value a, Value b) {
  // The divisors that can trap are 0 and -1. For both, the remainder is 0 and the quotient a * b.
  Value one = builder.integer(type, 1);
  Value traps = builder.compare(LLVMIntULE, LLVMBuildAdd(builder, b, one, ""), one);
  Value divisor = builder.select(traps, one, b);
  Value result = divide(builder, remainder, /*has_sign=*/true, type, a, divisor);
  return remainder ? result : builder.select(traps, LLVMBuildMul(builder, a, b, ""), result);
}

Value divide_flooring(Builder& builder, bool remainder, Type type, Value a, Value b) {
  // Truncation went the wrong way if what remains is not 0 and has not the divisor's sign.
  Value rest = divide_signed(builder, /*remainder=*/true, type, a, b);
  Value inexact = builder.compare(LLVMIntNE, rest, zero(builder, type));
  Value signs = LLVMBuildXor(builder, rest, b, "");
  Value opposed = builder.compare(LLVMIntSLT, signs, zero(builder, type));
  Value rounded_up = LLVMBuildAnd(builder, inexact, opposed, "");
  if (remainder) return builder.select(rounded_up, LLVMBuildAdd(builder, rest, b, ""), rest);
  Value quotient = divide_signed(builder, /*remainder=*/false, type, a, b);
  Value excess = LLVMBuildZExt(builder, rounded_up, builder.type(type), "");
  return LLVMBuildSub(builder, quotient, excess, "");
}

Value shift(Builder& builder, Op op, Type type, Value a, Value count) {
  Value most = builder.integer(type, bits_of(type) - 1);
  Value fits = builder.compare(LLVMIntULE, count, most);
  if (op == Op::Shr && is_signed(type.element)) {
    return LLVMBuildAShr(builder, a, builder.select(fits, count, most), "");
  }
  Value shifted = LLVMBuildBinOp(builder, op == Op::Shl ? LLVMShl : LLVMLShr, a, count, "");
  return builder.select(fits, shifted, zero(builder, type));
}

/// Integers, indices and bools.
Value on_integers(Builder& builder, Op op, Type type, const Values& operands) {
  Value a = operands.front();
  Value b = operands.back();
  const bool has_sign = is_signed(type.element);
  const bool exact = type.is_index();
  const auto less = [&](Value left, Value right) {
    return builder.compare(has_sign ? LLVMIntSLT : LLVMIntULT, left, right);
  };
  const auto negated = [&] { return LLVMBuildNeg(builder, a, ""); };
  switch (op) {
    case Op::Add: return (exact ? LLVMBuildNSWAdd : LLVMBuildAdd)(builder, a, b, "");
    case Op::Sub: return LLVMBuildSub(builder, a, b, "");
    case Op::Mul: return (exact ? LLVMBuildNSWMul : LLVMBuildMul)(builder, a, b, "");
    case Op::Fma: return LLVMBuildAdd(builder, LLVMBuildMul(builder, a, operands[1], ""), b, "");
    case Op::Div:
    case Op::Rem:
      return (has_sign ? divide_signed : divide_unsigned)(builder, op == Op::Rem, type, a, b);
    case Op::FloorDiv:
    case Op::FloorMod: return divide_flooring(builder, op == Op::FloorMod, type, a, b);
    case Op::Min: return builder.select(less(a, b), a, b);
    case Op::Max: return builder.select(less(a, b), b, a);
    case Op::Neg: return negated();
    case Op::Abs: {
      Value negative = less(a, zero(builder, type));
      return builder.select(negative, negated(), a);
    }
    case Op::And: return LLVMBuildAnd(builder, a, b, "");
    case Op::Or: return LLVMBuildOr(builder, a, b, "");
    case Op::Xor: return LLVMBuildXor(builder, a, b, "");
    case Op::Not: return LLVMBuildNot(builder, a, "");
    case Op::Shl:
    case Op::Shr: return shift(builder, op, type, a, b);
    case Op::Eq: return builder.compare(LLVMIntEQ, a, b);
    case Op::Lt: return less(a, b);
    case Op::Le: return builder.compare(has_sign ? LLVMIntSLE : LLVMIntULE, a, b);
    default: fail<InternalError>("internal error: {} of integers", ir::info(op).name);
  }
}

/// For integers whose bounds a float holds exactly.
Value clamp_and_convert(Builder& builder, Value value, Type from, Type to) {
  const auto keep_if = [&](LLVMRealPredicate predicate, double bound) {
    Value limit = builder.real(from, bound);
    value = builder.select(builder.compare(predicate, value, limit), value, limit);
  };
  // A NaN fails the first of these tests, and so becomes 0.
  if (is_signed(to.element)) keep_if(LLVMRealORD, 0);
  keep_if(LLVMRealOGT, ir::lowest(to.element).real());
  keep_if(LLVMRealOLT, ir::highest(to.element).real());
  Value wide =
      LLVMBuildFPToSI(builder, value, builder.type(Type(DType::I32).with_lanes(to.lanes)), "");
  return LLVMBuildTrunc(builder, wide, builder.type(to), "");
}

/// LLVM has saturating conversions too, but on x86 it does those a lane at a time.
Value saturate(Builder& builder, Value value, Type from, Type to) {
  const bool has_sign = is_signed(to.element);
  if (bits_of(to) < bits_of(DType::I32)) return clamp_and_convert(builder, value, from, to);
  const double limit = std::ldexp(1.0, has_sign ? bits_of(to) - 1 : bits_of(to));
  Value result =
      LLVMBuildCast(builder, has_sign ? LLVMFPToSI : LLVMFPToUI, value, builder.type(to), "");
  const auto replace = [&](LLVMRealPredicate predicate, double bound, ir::Expr replacement) {
    Value applies = builder.compare(predicate, value, builder.real(from, bound));
    result = builder.select(applies, builder.integer(to, replacement.bits()), result);
  };
  replace(LLVMRealOGE, limit, ir::highest(to.element));
  replace(LLVMRealULE, has_sign ? -limit : 0, ir::lowest(to.element));
  if (has_sign) replace(LLVMRealUNO, 0, 0);
  return result;
}

/// Elsewhere an f16 is held as an integer, like every narrow type.
LLVMTypeRef half_type(Builder& builder, int lanes) {
  LLVMTypeRef half = LLVMHalfTypeInContext(LLVMGetTypeContext(builder.void_type()));
  return lanes == 1 ? half : LLVMVectorType(half, lanes);
}

}  // namespace

Value elementwise(Builder& builder, Op op, Type type, const Values& operands) {
  ensure(!is_narrow(type.element), "{} of {} reached code generation", ir::info(op).name,
         name_of(type.element));
  return (type.is_float() ? on_floats : on_integers)(builder, op, type, operands);
}

Value divide_naturals(Builder& builder, Op op, Type type, Value a, Value b) {
  return divide_unsigned(builder, op == Op::FloorMod, type, a, b);
}

Value divide_by_power_of_two(Builder& builder, Op op, Type type, Value a, int64_t divisor) {
  if (op == Op::FloorMod) return LLVMBuildAnd(builder, a, builder.integer(type, divisor - 1), "");
  const int bits = std::countr_zero(static_cast<uint64_t>(divisor));
  return LLVMBuildAShr(builder, a, builder.integer(type, bits), "");
}

Value any_lane(Builder& builder, Value condition) {
  if (lanes_of(condition) == 1) return condition;
  return builder.intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(condition)}, {condition});
}

Value convert(Builder& builder, Value value, Type from, Type to) {
  LLVMTypeRef type = builder.type(to);
  const Type single = Type(DType::F32).with_lanes(to.lanes);
  if (from.element == DType::F16) {
    Value half = LLVMBuildBitCast(builder, value, half_type(builder, to.lanes), "");
    Value wide = LLVMBuildFPExt(builder, half, builder.type(single), "");
    // Otherwise LLVM compares the halves themselves, which it can only do a lane at a time.
    if (to.is_vector())
      wide = builder.intrinsic("llvm.arithmetic.fence", {LLVMTypeOf(wide)}, {wide});
    return convert(builder, wide, single, to);
  }
  if (to.element == DType::F16) {
    value = convert(builder, value, from, single);
    Value half = LLVMBuildFPTrunc(builder, value, half_type(builder, to.lanes), "");
    return LLVMBuildBitCast(builder, half, type, "");
  }
  ensure(!is_narrow(from.element) && !is_narrow(to.element),
         "a cast from {} to {} reached code generation", name_of(from.element),
         name_of(to.element));
  if (LLVMTypeOf(value) == type) return value;
  if (to.is_bool()) {
    return from.is_float() ? builder.compare(LLVMRealUNE, value, zero(builder, from))
                           : builder.compare(LLVMIntNE, value, zero(builder, from));
  }
  if (from.is_float()) {
    return to.is_float() ? LLVMBuildFPCast(builder, value, type, "")
                         : saturate(builder, value, from, to);
  }
  const bool has_sign = is_signed(from.element);
  if (to.is_float())
    return (has_sign ? LLVMBuildSIToFP : LLVMBuildUIToFP)(builder, value, type, "");
  return LLVMBuildIntCast2(builder, value, type, has_sign ? 1 : 0, "");
}

Value to_stored(Builder& builder, Value value, Type type) {
  return type.is_bool() ? LLVMBuildZExt(builder, value, builder.stored_type(type), "") : value;
}

Value from_stored(Builder& builder, Value value, Type type) {
  return type.is_bool() ? LLVMBuildIsNotNull(builder, value, "") : value;
}

}  // namespace plait::codegen
