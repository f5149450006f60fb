// From host, device and shared functions to machine code, through LLVM.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "target/cpu.hpp"

namespace plait::codegen {

/// Position-independent object files that together define the module's functions, by their names.
/// They are compiled on `threads` threads; `progress(done, total)` is called on the calling one.
std::vector<std::string> emit_objects(const ir::Module& module, const target::Cpu& cpu, int threads,
                                      const std::function<void(int, int)>& progress = {});

/// The optimised LLVM IR, as one file that LLVM's own tools accept.
std::string emit_llvm_ir(const ir::Module& module, const target::Cpu& cpu);
std::string emit_assembly(const ir::Module& module, const target::Cpu& cpu);

/// Object files, linked in memory with the runtime and the C library.
class LoadedCode {
 public:
  explicit LoadedCode(const std::vector<std::string>& objects);
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;
  ~LoadedCode();

  void* address_of(const std::string& function) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace plait::codegen
