// A dot product is one instruction where the processor has it, and plain arithmetic elsewhere, so
// that any schedule runs on any machine.
#include "codegen/llvm/dot.hpp"

#include <llvm-c/TargetMachine.h>

#include "codegen/llvm/operations.hpp"

namespace plait::codegen {
namespace {

struct Instruction {
  DType x;
  int lanes;
  std::string_view feature;
  std::string_view intrinsic;
};

constexpr Instruction kX86[] = {
    {DType::I16, 4, "+sse2", "llvm.x86.sse2.pmadd.wd"},
    {DType::I16, 8, "+avx2", "llvm.x86.avx2.pmadd.wd"},
    {DType::I16, 16, "+avx512bw", "llvm.x86.avx512.pmaddw.d.512"},
    {DType::U8, 8, "+avxvnni", "llvm.x86.avx512.vpdpbusd.256"},
    {DType::U8, 16, "+avx512vnni", "llvm.x86.avx512.vpdpbusd.512"},
};
constexpr Instruction kAArch64[] = {{DType::I8, 4, "+dotprod", "llvm.aarch64.neon.sdot"}};

bool has(const target::Cpu& cpu, const Instruction& instruction) {
  // LLVM does not list the features of an AArch64 host, whose description was made from them.
  if (cpu.triple.starts_with("aarch64")) return cpu.dot == target::Dot::SignedBytes;
  static const std::string host = take_message(LLVMGetHostCPUFeatures()) + ",";
  if (cpu.processor == "native")
    return host.find(std::string(instruction.feature) + ",") != std::string::npos;
  return instruction.x == DType::I16 || cpu.dot == target::Dot::MixedBytes;
}

const Instruction* instruction_for(const target::Cpu& cpu, DType x, int lanes) {
  using Table = std::span<const Instruction>;
  for (const Instruction& each : cpu.triple.starts_with("aarch64") ? Table(kAArch64) : kX86) {
    if (each.x == x && each.lanes == lanes && has(cpu, each)) return &each;
  }
  return nullptr;
}

/// The same vector, through an empty piece of assembly. Otherwise LLVM regroups a tile's integer
/// sums to shorten their chains, and spills most of them.
Value in_order(Builder& builder, Value vector) {
  return builder.barrier("=v,0", LLVMTypeOf(vector), {vector});
}

/// `x` and `y` are vectors of words.
Value by_arithmetic(Builder& builder, ir::Expr call, Value sums, Value x, Value y) {
  const ir::Type type = call.type();
  const int bits = 8 * size_of(call.arg(1).dtype());
  const auto field = [&](Value words, int lowest, ir::Expr arg) {
    Value raised = LLVMBuildShl(builder, words, builder.integer(type, 32 - bits - lowest), "");
    return LLVMBuildBinOp(builder, is_signed(arg.dtype()) ? LLVMAShr : LLVMLShr, raised,
                          builder.integer(type, 32 - bits), "");
  };
  for (int lowest = 0; lowest < 32; lowest += bits) {
    const Values operands{field(x, lowest, call.arg(1)), field(y, lowest, call.arg(2)), sums};
    sums = elementwise(builder, ir::Op::Fma, type, operands);
  }
  return sums;
}

}  // namespace

Value add_dots(Builder& builder, ir::Expr call, const Values& args) {
  const ir::Type type = call.type();
  const auto as = [&](LLVMTypeRef to, Value value) {
    return LLVMBuildBitCast(builder, value, to, "");
  };
  LLVMTypeRef words = builder.type(type);
  LLVMTypeRef fields = LLVMTypeOf(args[2]);
  Value x = builder.splat(as(builder.type(DType::I32), args[1]), type.lanes);
  const Instruction* instruction = instruction_for(builder.cpu(), call.arg(1).dtype(), type.lanes);
  if (instruction == nullptr) return by_arithmetic(builder, call, args[0], x, as(words, args[2]));
  switch (instruction->x) {
    case DType::I16: {
      Value dots = builder.intrinsic(instruction->intrinsic, {}, {as(fields, x), args[2]});
      return in_order(builder, LLVMBuildAdd(builder, args[0], dots, ""));
    }
    case DType::U8:
      return builder.intrinsic(instruction->intrinsic, {}, {args[0], x, as(words, args[2])});
    default:
      return builder.intrinsic(instruction->intrinsic, {words, fields},
                               {args[0], as(fields, x), args[2]});
  }
}

}  // namespace plait::codegen
