// Kernels as CUDA, HIP or OpenCL C.
#pragma once

#include <string>
#include <vector>

#include "ir/function.hpp"
#include "runtime/kernel_form.hpp"
#include "target/gpu.hpp"

namespace plait::codegen {

struct KernelSource : runtime::KernelForm {
  std::string name;  ///< The function's, with C linkage.
  std::string text;
};

/// The prelude, followed by any of the kernels, is a file that includes no header. Its indices have
/// 32 bits, unless it is compiled with PLAIT_WIDE defined: see Launch::reach.
struct Sources {
  std::string prelude;
  /// The module's device functions, in order.
  std::vector<KernelSource> kernels;
};

/// For a module that has been legalized for that GPU.
Sources emit_sources(const ir::Module& module, const target::Gpu& gpu);

struct Language {
  std::string_view name;       ///< "OpenCL C"
  std::string_view extension;  ///< "cl"
};
Language language_of(const target::Gpu& gpu);

/// What NVRTC, hiprtc or clBuildProgram is to be given beside the architecture.
std::vector<std::string> compiler_options(const target::Gpu& gpu);

}  // namespace plait::codegen
