#include "codegen/llvm/machine.hpp"

#include <llvm-c/Analysis.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>

#include <array>
#include <mutex>

namespace plait::codegen {
namespace {

// The schedule has already vectorised and unrolled, and LLVM doing so again costs compile time and
// registers. What is left is to put variables in registers, share and hoist.
constexpr const char* kPasses =
    "function(sroa,early-cse,simplifycfg,loop-mssa(licm),early-cse,"
    "instcombine<no-verify-fixpoint>,loop-mssa(licm),simplifycfg),always-inline";

}  // namespace

void initialize_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    // Reducing strength takes a quarter of the time, and scheduling a second time a twentieth. With
    // x86's scaled subscripts, and its cores' own reordering, neither makes a kernel faster.
    constexpr std::array kOptions{"plait", "-disable-lsr", "-post-RA-scheduler=false"};
    LLVMParseCommandLineOptions(kOptions.size(), kOptions.data(), "");
  });
}

Machine::Machine(const target::Cpu& cpu, Effort effort)
    : effort_(effort), vector_bits_(8 * cpu.vector_bytes) {
  initialize_llvm();
  LLVMTargetRef target = nullptr;
  char* message = nullptr;
  const bool known = LLVMGetTargetFromTriple(cpu.triple.c_str(), &target, &message) == 0;
  ensure(known, "LLVM has no target {}: {}", cpu.triple, take_message(message));

  // This machine's name tunes the code. Its features say which instructions there are.
  const std::string processor =
      cpu.processor == "native" ? take_message(LLVMGetHostCPUName()) : cpu.processor;
  machine_.reset(LLVMCreateTargetMachine(
      target, cpu.triple.c_str(), processor.c_str(), cpu.features.c_str(),
      effort == Effort::Full ? LLVMCodeGenLevelDefault : LLVMCodeGenLevelNone, LLVMRelocPIC,
      LLVMCodeModelSmall));
  // A listing's comments mark its loops and its spills.
  LLVMSetTargetMachineAsmVerbosity(machine_.get(), 1);
}

void Machine::prepare(LLVMModuleRef module) const {
  LLVMSetTarget(module, take_message(LLVMGetTargetMachineTriple(machine_.get())).c_str());
  const Owned<LLVMTargetDataRef, LLVMDisposeTargetData> layout(
      LLVMCreateTargetDataLayout(machine_.get()));
  LLVMSetModuleDataLayout(module, layout.get());
}

/// Names the processor in each definition, so that a listing compiles to the same code elsewhere.
void Machine::tag_functions(LLVMModuleRef module) const {
  const std::string processor = take_message(LLVMGetTargetMachineCPU(machine_.get()));
  const std::string features = take_message(LLVMGetTargetMachineFeatureString(machine_.get()));
  const std::string width = std::to_string(vector_bits_);
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function) != 0) continue;
    LLVMAddTargetDependentFunctionAttr(function, "target-cpu", processor.c_str());
    LLVMAddTargetDependentFunctionAttr(function, "target-features", features.c_str());
    LLVMAddTargetDependentFunctionAttr(function, "prefer-vector-width", width.c_str());
  }
}

void Machine::optimize(LLVMModuleRef module) const {
  tag_functions(module);
  char* message = nullptr;
  const bool valid = LLVMVerifyModule(module, LLVMReturnStatusAction, &message) == 0;
  size_t length = 0;
  ensure(valid, "the LLVM IR of {} is not valid: {}", LLVMGetModuleIdentifier(module, &length),
         take_message(message));
  if (effort_ == Effort::None) return;

  const Owned<LLVMPassBuilderOptionsRef, LLVMDisposePassBuilderOptions> options(
      LLVMCreatePassBuilderOptions());
  std::string passes = kPasses;
  if (std::string_view(LLVMGetTarget(module)).starts_with("aarch64"))
    passes += ",function(loop(loop-reduce))";
  ensure_success(LLVMRunPasses(module, passes.c_str(), machine_.get(), options.get()), "optimise");
}

std::string Machine::emit(LLVMModuleRef module, LLVMCodeGenFileType type) const {
  char* message = nullptr;
  LLVMMemoryBufferRef buffer = nullptr;
  const bool emitted =
      LLVMTargetMachineEmitToMemoryBuffer(machine_.get(), module, type, &message, &buffer) == 0;
  const OwnedBuffer owner(buffer);
  ensure(emitted, "LLVM cannot generate code: {}", take_message(message));
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

}  // namespace plait::codegen
