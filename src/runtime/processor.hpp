// What this processor adds to its architecture's baseline, as far as LLVM uses that for a kernel.
#pragma once

namespace plait::runtime {

#if defined(__x86_64__)
inline constexpr const char* kMachine = "x86_64";
#else
inline constexpr const char* kMachine = "aarch64";
#endif

/// Each extension that this architecture may have, in LLVM's spelling; null after the last.
const char* extension_named(int number);
/// Whether the processor has it, and the system has enabled it.
bool has_extension(const char* name);
/// CPUID's number for the processor's family, if AMD made it; otherwise 0.
int amd_family();

}  // namespace plait::runtime
