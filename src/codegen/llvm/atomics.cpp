#include "codegen/llvm/atomics.hpp"

#include <limits>

#include "base/narrow.hpp"
#include "codegen/llvm/operations.hpp"
#include "target/atomics.hpp"

namespace plait::codegen {
namespace {

using ir::Op;

/// The end of a launch orders a kernel's memory for whatever runs next.
constexpr LLVMAtomicOrdering kOrdering = LLVMAtomicOrderingMonotonic;

Value native(Builder& builder, Op op, DType dtype, Value address, Value value) {
  LLVMAtomicRMWBinOp kind = LLVMAtomicRMWBinOpAdd;
  if (op == Op::Min) kind = is_signed(dtype) ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
  if (op == Op::Max) kind = is_signed(dtype) ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
  return LLVMBuildAtomicRMW(builder, kind, address, value, kOrdering, /*singleThread=*/0);
}

/// A bf16 is the high half of an f32.
Value to_f32(Builder& builder, Value narrow, DType dtype) {
  if (dtype == DType::F16) return convert(builder, narrow, dtype, DType::F32);
  Value bits = LLVMBuildShl(builder, convert(builder, narrow, DType::U16, DType::U32),
                            builder.integer(DType::U32, 16), "");
  return LLVMBuildBitCast(builder, bits, builder.type(DType::F32), "");
}

/// Halves go to the even neighbour. A NaN made from bf16s has no low bits set, so it stays one.
Value from_f32(Builder& builder, Value single, DType dtype) {
  if (dtype == DType::F16) return convert(builder, single, DType::F32, dtype);
  const auto with = [&](Op op, Value a, int64_t b) {
    return elementwise(builder, op, DType::U32, {a, builder.integer(DType::U32, b)});
  };
  Value bits = LLVMBuildBitCast(builder, single, builder.type(DType::U32), "");
  Value is_odd = with(Op::And, with(Op::Shr, bits, 16), 1);
  Value rounded = LLVMBuildAdd(builder, with(Op::Add, bits, 0x7fff), is_odd, "");
  return convert(builder, with(Op::Shr, rounded, 16), DType::U32, DType::U16);
}

Value combined(Builder& builder, Op op, DType dtype, Value held, Value value) {
  if (is_narrow(dtype)) {
    Value wide = to_f32(builder, held, dtype);
    return from_f32(builder, combined(builder, op, DType::F32, wide, to_f32(builder, value, dtype)),
                    dtype);
  }
  if (!is_float(dtype)) return elementwise(builder, op, dtype, {held, value});
  // Not `elementwise`, which would let a product in `value` go unrounded.
  if (op == Op::Add) return LLVMBuildFAdd(builder, held, value, "");
  if (op == Op::Sub) return LLVMBuildFSub(builder, held, value, "");
  if (op == Op::Mul) return LLVMBuildFMul(builder, held, value, "");
  Value extreme = builder.intrinsic(op == Op::Min ? "llvm.minimum" : "llvm.maximum",
                                    {LLVMTypeOf(held)}, {held, value});
  return builder.select(builder.compare(LLVMRealUNO, held, value),
                        builder.real(dtype, std::numeric_limits<double>::quiet_NaN()), extreme);
}

/// The loop compares bits, since NaN would never equal itself. An update that changes nothing, as
/// most of a Min's or a Max's do, ends without taking the cache line from the other workers.
Value swap_loop(Builder& builder, Op op, DType dtype, Value address, Value value) {
  LLVMTypeRef type = builder.type(dtype);
  LLVMTypeRef word = LLVMIntTypeInContext(LLVMGetTypeContext(type), 8 * size_of(dtype));
  Value first = LLVMBuildLoad2(builder, word, address, "");
  LLVMSetOrdering(first, kOrdering);
  LLVMBasicBlockRef before = builder.current_block();
  LLVMBasicBlockRef top = builder.new_block("combine");
  LLVMBasicBlockRef swap = builder.new_block("swap");
  LLVMBasicBlockRef done = builder.new_block("swapped");
  LLVMBuildBr(builder, top);

  builder.enter(top);
  Value expected = LLVMBuildPhi(builder, word, "");
  LLVMAddIncoming(expected, &first, &before, 1);
  Value held = LLVMBuildBitCast(builder, expected, type, "");
  Value wanted = LLVMBuildBitCast(builder, combined(builder, op, dtype, held, value), word, "");
  LLVMBuildCondBr(builder, builder.compare(LLVMIntEQ, expected, wanted), done, swap);

  builder.enter(swap);
  Value outcome = LLVMBuildAtomicCmpXchg(builder, address, expected, wanted, kOrdering, kOrdering,
                                         /*SingleThread=*/0);
  LLVMSetWeak(outcome, 1);
  Value found = LLVMBuildExtractValue(builder, outcome, 0, "");
  LLVMAddIncoming(expected, &found, &swap, 1);
  builder.expect(LLVMBuildExtractValue(builder, outcome, 1, ""), done, top);

  builder.enter(done);
  return held;
}

}  // namespace

Value atomic_update(Builder& builder, Op op, DType dtype, Value address, Value value) {
  switch (target::require_atomic(Atomics::Cpu, info(op).name, dtype)) {
    case target::AtomicMethod::Native: return native(builder, op, dtype, address, value);
    case target::AtomicMethod::NegatedAdd:
      return native(builder, Op::Add, dtype, address, LLVMBuildNeg(builder, value, ""));
    default: return swap_loop(builder, op, dtype, address, value);
  }
}

}  // namespace plait::codegen
