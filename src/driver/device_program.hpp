// The part of an artifact that lives on a device: its kernels and its weights.
#pragma once

#include <memory>
#include <mutex>

#include "driver/artifact.hpp"
#include "runtime/lane.hpp"

namespace plait::driver {

class DeviceProgram {
 public:
  /// Compiles the kernels with the vendor's compiler, and uploads the weights.
  DeviceProgram(DeviceKernels kernels, const Array& weights, const ProgressCallback& progress);

  runtime::Device& device() const { return device_; }
  Location location() const { return location_; }
  /// The blob that it was given.
  Array download_weights() const;

  /// One call's use of the device. Its functions leave failures in the call's status.
  class Run {
   public:
    /// The outputs stay on the device if `keeps_outputs`.
    Run(const DeviceProgram& program, plait_call& call, bool keeps_outputs);
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run();

    /// An uninitialised output, where the caller is to find it.
    Array new_output(DType dtype, std::vector<int64_t> shape) const;
    /// An aligned address on the device with the array's elements.
    const void* input(const Array& array);
    /// An address on the device for what is to end up in the array.
    void* output(const Array& array);
    /// Waits for the device. If it has failed, this throws.
    void finish();

   private:
    const DeviceProgram& program_;
    plait_call& call_;
    bool keeps_outputs_;
    bool is_finished_ = false;
    std::unique_ptr<plait_lane> lane_;
  };

 private:
  void build(const ProgressCallback& progress);
  /// The offset and size of each part of the blob that has a buffer to itself.
  std::vector<std::pair<int64_t, int64_t>> weight_spans() const;
  void place_weights(const Array& blob);

  DeviceKernels source_;
  runtime::Device& device_;
  Location location_;
  std::vector<runtime::Kernel> kernels_;
  std::vector<const char*> options_;
  std::unique_ptr<runtime::DeviceCode> code_;
  int64_t weight_bytes_ = 0;
  std::vector<std::shared_ptr<void>> weight_owners_;
  std::vector<void*> weights_;

  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<plait_lane>> idle_lanes_;
};

}  // namespace plait::driver
