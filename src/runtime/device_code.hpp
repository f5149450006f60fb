// A program's kernels, as one device has compiled them.
#pragma once

#include "runtime/device.hpp"

namespace plait::runtime {

/// Consecutive kernels, as the vendor's compiler left them.
struct Binary {
  int first;
  int count;
  std::span<const char> bytes;
};

/// All that these point to must outlive the DeviceCode.
struct KernelSet {
  const char* prelude;
  std::span<const Kernel> kernels;
  std::span<const char* const> options;
  std::span<const int> kernel_of_launch;
  /// Of all the kernels or of none, for devices with this Traits::binary_kind.
  std::span<const Binary> binaries;
  const char* built_for;
};

/// Optional. The thread that builds calls it now and then, and gives up if it returns false.
struct BuildProgress {
  bool (*report)(void* user, int done, int total) = nullptr;
  void* user = nullptr;
};

class DeviceCode {
 public:
  DeviceCode(Device& device, const KernelSet& set) : device_(device), set_(set) {}
  ~DeviceCode() { unload_all(); }

  Device& device() const { return device_; }

  /// Loads the binaries, if the device takes them. Otherwise it compiles every kernel for indices
  /// of 32 bits, on several threads if the vendor's compiler can.
  bool build_all(BuildProgress progress = {});
  /// Passes on each binary of those, in no order. The bytes last only for the call.
  bool export_binaries(void (*take)(void* user, const Binary&), void* user);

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

  struct Loaded {
    Module* module;
    int first;
    int count;
    bool is_wide;
  };

  struct Building;

  bool load_binaries();
  void unload_all();

  /// Threads may do this for different kernels at once.
  bool build(int first, int count, bool is_wide);
  bool keep(Module* module, int first, int count, bool is_wide);

  Device& device_;
  KernelSet set_;
  Mutex mutex_;
  Mutex widening_;
  List<Loaded> modules_;
  List<Forms> forms_;  ///< By kernel.
};

}  // namespace plait::runtime
