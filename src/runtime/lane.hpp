// What one run at a time needs on a device: a queue, an arena and a status.
//
// Kernels run behind the host function's back, so a check that fails in one is known only when the
// host next waits: at a size read, or at the end. It then takes precedence over anything that has
// gone wrong since, as it would have stopped the run on a CPU.
#pragma once

#include "runtime/abi.h"
#include "runtime/batch.hpp"
#include "runtime/device_code.hpp"

/// A function that fails has set the call's status. After PLAIT_DEVICE_FAILED, the reason is this
/// thread's last fault, and the lane is only fit to be destroyed.
struct plait_lane {
 public:
  /// If `is_exact`, each reservation is a buffer of just its size.
  plait_lane(plait::runtime::DeviceCode& code, bool is_exact)
      : code_(code), device_(code.device()), arena_(device_, is_exact), submitter_(device_) {}
  ~plait_lane();

  /// These two come before the host function. The host's bytes must last until `end`.
  bool begin(plait_call& call);
  void* upload(plait_call& call, const void* from, int64_t bytes);

  void* reserve(plait_call& call, int64_t bytes);
  void launch(plait_call& call, int64_t launch, const int64_t* args, int64_t groups, int64_t reach);
  void copy(plait_call& call, void* to, const void* from, int64_t bytes);
  /// 0 if the run has failed, since the element may then be anything.
  int64_t read(plait_call& call, const int64_t* element);
  /// Waits, if a kernel may have failed a check that the call's status does not show yet.
  void await_checks(plait_call& call);
  /// Has the bytes copied out by `end`, unless the run fails.
  void download(plait_call& call, void* to, const void* from, int64_t bytes);

  /// Waits for the device.
  void end(plait_call& call);

 private:
  struct Transfer {
    void* to;
    const void* from;
    int64_t bytes;
  };

  /// Submits the batch, copies out what is `wanted` and the status, and waits.
  void synchronize(plait_call& call, std::span<const Transfer> wanted = {});
  void run_now(plait_call& call, int64_t launch, const int64_t* args);

  plait::runtime::DeviceCode& code_;
  plait::runtime::Device& device_;
  plait::runtime::Queue* queue_ = nullptr;
  plait::runtime::DeviceArena arena_;
  plait::runtime::Batch batch_;
  plait::runtime::Submitter submitter_;
  int64_t launches_ahead_ = 0;  ///< Since the host last waited.
  plait::runtime::List<Transfer> uploads_;
  plait::runtime::List<Transfer> downloads_;

  plait::runtime::Block status_{};
  bool status_is_clear_ = false;
  bool may_have_failed_ = false;  ///< Whether a kernel with checks has run since it was last read.
  /// What the device writes to outlives any function that fails before it has.
  int64_t status_copy_[4] = {};
  int64_t element_copy_ = 0;
};
