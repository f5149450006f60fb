// Runs the text of CUDA and HIP kernels on the CPU, as strictly as it can.
//
// The host's C++ compiler compiles the text, with checks for overflow, bad shifts, misaligned
// accesses and subscripts outside an array. Threads are fibers. Groups, subgroups and threads run
// in shuffled orders, each as far as it can get, so that a missing barrier gives a wrong result.
// Shared memory starts out as NaN, and an asynchronous copy lands only when it is waited for.
// PLAIT_EMULATION_SEED chooses other orders.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpu/emulation/interface.hpp"

namespace plait::emulation {

struct Compiled {
  /// Empty if it failed. Its address is enough to load it.
  std::string image;
  std::string log;
};

/// Takes the options of NVRTC or hiprtc. The vendor and the subgroup follow from the architecture.
Compiled compile(std::string_view text, const std::vector<std::string>& options);

struct Kernel {
  const Entry* entry;
  const Exports* module;
  void* library;
  /// Each has 8 bytes.
  int parameters;
};

class Module {
 public:
  /// Throws a std::runtime_error if it is not an image.
  explicit Module(const void* image);
  /// Null if there is none.
  const Kernel* find(const std::string& name) const;

 private:
  std::shared_ptr<void> library_;
  std::vector<Kernel> kernels_;
};

/// Runs it now, on the host's addresses. Returns what went wrong, or nothing.
std::string launch(const Kernel& kernel, unsigned groups, unsigned threads,
                   unsigned dynamic_shared_bytes, void** parameters);

/// The barriers that groups have passed so far, as a measure of their work.
int64_t barriers_passed();

}  // namespace plait::emulation
