// Kernels as CUDA, HIP or OpenCL C.
#pragma once

#include <string>
#include <vector>

#include "ir/function.hpp"
#include "target/gpu.hpp"

namespace plait::codegen {

/// Launched on a one-dimensional grid, with these parameters in order:
/// - the pointers, each followed in OpenCL by a `long` number of bytes to add to it;
/// - the scalars, 64 bits each, as in a Launch's slots;
/// - a pointer to the run's status: four 64-bit integers, zero to begin with. The thread that first
///   swaps the low 32 bits of the first from 0 to 1 writes its check, found and limit after it.
struct KernelSource {
  std::string name;  ///< The function's, with C linkage.
  std::string text;
  int pointers = 0;
  int scalars = 0;
  int threads = 0;  ///< In each group.
  /// Shared memory that the launch must ask for, beyond what the text declares.
  int dynamic_shared_bytes = 0;
  /// Whether it may write to the status.
  bool checks = false;
  /// Whether it may be started while the kernel before it is running: see ir::await_earlier_kernel.
  bool starts_early = false;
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
