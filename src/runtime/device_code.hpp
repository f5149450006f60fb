// A program's kernels, as one device has compiled them.
#pragma once

#include "runtime/device.hpp"

namespace plait::runtime {

/// All that these point to must outlive the DeviceCode.
struct KernelSet {
  const char* prelude;
  std::span<const Kernel> kernels;
  std::span<const char* const> options;
  std::span<const int> kernel_of_launch;
};

/// Optional. The thread that builds calls it now and then, and gives up if it returns false.
struct BuildProgress {
  bool (*report)(void* user, int done, int total) = nullptr;
  void* user = nullptr;
};

class DeviceCode {
 public:
  DeviceCode(Device& device, const KernelSet& set) : device_(device), set_(set) {}
  ~DeviceCode();

  Device& device() const { return device_; }

  /// Compiles every kernel for indices of 32 bits, on several threads if the vendor's compiler can.
  bool build_all(BuildProgress progress = {});

  const Kernel& kernel_of(int64_t launch) const {
    return set_.kernels[set_.kernel_of_launch[launch]];
  }
  /// Its form with indices of 64 bits is compiled when a reach first calls for it.
  Function* function_of(int64_t launch, int64_t reach);

 private:
  struct Forms {
    Function* narrow;
    Function* wide;
  };

  struct Building;

  /// Threads may do this for different kernels at once.
  bool build(int64_t first, int64_t count, bool is_wide);
  bool keep(Module* module, int64_t first, int64_t count, bool is_wide);

  Device& device_;
  KernelSet set_;
  Mutex mutex_;
  Mutex widening_;
  List<Module*> modules_;
  List<Forms> forms_;  ///< By kernel.
};

}  // namespace plait::runtime
