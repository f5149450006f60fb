// A dot product is the instruction that the processor's description has for its types. Packing
// makes no others; but a function that was lowered for another processor gets plain arithmetic.
#include "codegen/llvm/dot.hpp"

#include "base/support.hpp"
#include "codegen/llvm/operations.hpp"

namespace plait::codegen {
namespace {

using target::ProductInstruction;

const ProductInstruction* instruction_for(const target::Cpu& cpu, ir::Expr call) {
  const auto found = std::ranges::find_if(cpu.products, [&](const ProductInstruction& each) {
    return !each.intrinsic.empty() && each.a == call.arg(1).dtype() &&
           each.b == call.arg(2).dtype() &&
           call.type() == ir::Type(each.sum).with_lanes(cpu.lanes(each.sum));
  });
  return found != cpu.products.end() ? &*found : nullptr;
}

/// The same vector, through an empty piece of assembly. Otherwise LLVM regroups a tile's integer
/// sums to shorten their chains, and spills most of them.
Value in_order(Builder& builder, Value vector) {
  return builder.barrier("=v,0", LLVMTypeOf(vector), {vector});
}

/// A lane's terms are the fields of an integer that is as wide as its sum.
Value by_arithmetic(Builder& builder, ir::Expr call, Value sums, Value x, Value y) {
  const ir::Type type =
      call.type().is_float() ? ir::Type(DType::I32).with_lanes(call.type().lanes) : call.type();
  const int width = 8 * size_of(type.element);
  for (Value* fields : {&x, &y})
    *fields = LLVMBuildBitCast(builder, *fields, builder.type(type), "");
  const int bits = 8 * size_of(call.arg(1).dtype());
  const auto field = [&](Value words, int lowest, ir::Expr arg) {
    if (arg.dtype() == DType::BF16) {
      Value code = LLVMBuildLShr(builder, words, builder.integer(type, lowest), "");
      Value upper = LLVMBuildShl(builder, code, builder.integer(type, bits), "");
      return LLVMBuildBitCast(builder, upper, builder.type(call.type()), "");
    }
    Value raised = LLVMBuildShl(builder, words, builder.integer(type, width - bits - lowest), "");
    return LLVMBuildBinOp(builder, is_signed(arg.dtype()) ? LLVMAShr : LLVMLShr, raised,
                          builder.integer(type, width - bits), "");
  };
  for (int lowest = 0; lowest < width; lowest += bits) {
    const Values operands{field(x, lowest, call.arg(1)), field(y, lowest, call.arg(2)), sums};
    sums = elementwise(builder, ir::Op::Fma, call.type(), operands);
  }
  return sums;
}

}  // namespace

Value add_dots(Builder& builder, ir::Expr call, const Values& args) {
  const int count = call.type().lanes * size_of(call.dtype()) / size_of(DType::I32);
  const auto as = [&](LLVMTypeRef to, Value value) {
    return LLVMBuildBitCast(builder, value, to, "");
  };
  LLVMTypeRef words = builder.type(ir::Type(DType::I32).with_lanes(count));
  LLVMTypeRef fields = LLVMTypeOf(args[2]);
  Value x = builder.splat(as(builder.type(DType::I32), args[1]), count);
  const ProductInstruction* instruction = instruction_for(builder.cpu(), call);
  if (instruction == nullptr) return by_arithmetic(builder, call, args[0], x, args[2]);
  const std::string& intrinsic = instruction->intrinsic;
  if (instruction->call == ProductInstruction::Call::Words)
    return builder.intrinsic(intrinsic, {}, {args[0], x, as(words, args[2])});
  if (instruction->call == ProductInstruction::Call::Fields)
    return builder.intrinsic(intrinsic, {words, fields}, {args[0], as(fields, x), args[2]});
  if (instruction->call == ProductInstruction::Call::Halves) {
    LLVMTypeRef halves =
        LLVMVectorType(LLVMBFloatTypeInContext(LLVMGetTypeContext(words)), 2 * count);
    return builder.intrinsic(intrinsic, {}, {args[0], as(halves, x), as(halves, args[2])});
  }
  Value dots = builder.intrinsic(intrinsic, {}, {as(fields, x), args[2]});
  return in_order(builder, LLVMBuildAdd(builder, args[0], dots, ""));
}

Value add_product(Builder& builder, ir::Expr call, const Values& args) {
  const int lanes = call.type().lanes;
  Values operands{builder.splat(args[1], lanes), builder.splat(args[2], lanes), args[0]};
  Value sums = operands.back() = elementwise(builder, ir::Op::Fma, call.type(), operands);
  // LLVM would put the result over a factor that dies here, and then has to move it back.
  if (builder.has_wide_registers()) builder.barrier("v,v,v", builder.void_type(), operands);
  return sums;
}

}  // namespace plait::codegen
