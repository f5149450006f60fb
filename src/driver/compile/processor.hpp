// What machine code asks of the processor that runs it, which may not be the one that made it.
#pragma once

#include <string>
#include <vector>

#include "target/cpu.hpp"

namespace plait::driver {

struct Processor {
  std::string machine;  ///< "x86_64" or "aarch64"; empty where there is no machine code.
  std::vector<std::string> extensions;
};

Processor processor_of(const target::Cpu& cpu);
/// The same machine without its extensions, for code whose speed does not matter.
target::Cpu baseline_of(target::Cpu cpu);
/// Empty if this processor has all that is asked.
std::string why_cannot_run(const Processor& processor);

/// All that LLVM takes from this processor when it generates code for it.
std::string host_description();

}  // namespace plait::driver
