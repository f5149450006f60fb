// An artifact, loaded into this process.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "base/fork.hpp"
#include "codegen/llvm/codegen.hpp"
#include "driver/artifact.hpp"
#include "plait/limits.hpp"
#include "runtime/abi.h"

namespace plait::driver {

class DeviceProgram;

struct RunHooks {
  /// The host's memory for an output. Without this, `run` allocates the outputs and returns them.
  std::function<void*(int output, std::span<const int64_t> shape)> allocate;
  /// The addresses in `args` are for Executable::read.
  std::function<void(int launch, const int64_t* args)> after_launch;
  int64_t* tally = nullptr;  ///< As in plait_call.
};

/// A run has failed one of the program's checks.
struct FailedCheck : InputError {
  FailedCheck(const std::string& message, int check) : InputError(message), check(check) {}
  int check;
};

class Executable {
 public:
  /// If the artifact's processor or device is missing, it is `run` that throws.
  Executable(Artifact artifact, int threads, const ProgressCallback& progress = {});
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;
  ~Executable();

  const Manifest& manifest() const { return artifact_.manifest; }
  /// What it was made from.
  Artifact artifact() const;
  int threads() const { return threads_; }

  /// The named arrays in the order of the inputs. Throws if one is missing or not expected.
  std::vector<Array> in_order(const NamedArrays& inputs) const;
  std::vector<Array> run(const std::vector<Array>& inputs, const RunHooks& hooks = {}) const;
  /// Runs, and describes each of the manifest's kernels.
  std::vector<Array> profile(const std::vector<Array>& inputs,
                             std::vector<KernelProfile>& kernels) const;
  /// Fills the array from an address that a launch was given.
  void read(const Array& into, int64_t address) const;

 private:
  std::vector<Array> run(const std::vector<Array>& inputs, const RunHooks& hooks,
                         double* launch_seconds) const;
  /// Whether any is on the device. One that is on another is an InputError.
  bool are_on_device(const std::vector<Array>& inputs) const;
  void require_runnable() const;
  plait_arena* take_arena() const;
  void keep_arena(plait_arena* arena) const;

  /// Without its weights, if those are on a device.
  Artifact artifact_;
  std::optional<codegen::LoadedCode> code_;
  plait_host_function entry_ = nullptr;
  int threads_;
  std::shared_ptr<plait_pool> pool_;
  std::unique_ptr<const DeviceProgram> device_;
  uint32_t generation_ = fork_generation();
  std::string why_it_cannot_run_;
  /// Those that no run is using.
  mutable std::array<std::atomic<plait_arena*>, 16> arenas_{};
};

}  // namespace plait::driver
