// LLVM's optimiser and code generator for one processor.
#pragma once

#include <llvm-c/TargetMachine.h>

#include <cstdint>
#include <string>

#include "codegen/llvm/handles.hpp"
#include "target/cpu.hpp"

namespace plait::codegen {

void initialize_llvm();

/// For one thread at a time. It is worth keeping: its first use sets up the processor's tables.
class Machine {
 public:
  enum class Effort : uint8_t { None, Full };

  Machine(const target::Cpu& cpu, Effort effort);

  /// Gives an empty module the triple and the data layout.
  void prepare(LLVMModuleRef module) const;
  /// Throws an InternalError if the module is not valid.
  void optimize(LLVMModuleRef module) const;
  std::string emit(LLVMModuleRef module, LLVMCodeGenFileType type) const;

 private:
  void tag_functions(LLVMModuleRef module) const;

  Effort effort_;
  int vector_bits_;
  Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine> machine_;
};

}  // namespace plait::codegen
