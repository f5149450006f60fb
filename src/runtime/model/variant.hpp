// One compilation of a model, ready to run. What returns false or null has recorded a fault.
#pragma once

#include "runtime/lane.hpp"
#include "runtime/model/tables.hpp"

namespace plait::runtime {

class Variant {
 public:
  /// The tables must outlive it.
  Variant(Tables<Binding> binding, Tables<Code> code) : binding(binding), code(code) {}
  Variant(const Variant&) = delete;
  Variant& operator=(const Variant&) = delete;
  ~Variant();

  /// `weights` are the host's addresses. With a device, it builds the kernels and uploads the
  /// weights; without, those must outlive it.
  bool load(plait_host_function entry, std::span<const void* const> weights,
            Device* device = nullptr, BuildProgress progress = {});
  /// In place of `load`: a call that it would serve fails with this text, which must outlive it.
  void refuse(const char* reason) { refusal_ = reason; }

  /// Whether it is loaded, and its GPU, if any, is this process's and not its parent's.
  bool can_run(const char* target) const;
  plait_host_function entry() const { return entry_; }
  Device* device() const { return device_; }
  DeviceCode* device_code() const { return device_code_; }
  /// The device's addresses, if it has one.
  std::span<const void* const> weights() const { return weights_; }

  /// For one run on the device, after which it is either kept or destroyed.
  plait_lane* take_lane();
  void keep_lane(plait_lane* lane);

  const Tables<Binding> binding;
  const Tables<Code> code;

 private:
  bool build_kernels(Device& device, BuildProgress progress);
  bool is_inherited() const;

  plait_host_function entry_ = nullptr;
  const char* refusal_ = nullptr;
  List<const void*> weights_;

  int process_ = 0;
  Device* device_ = nullptr;  ///< Set once it holds the weights.
  List<Kernel> kernels_;
  List<const char*> options_;
  List<Binary> binaries_;
  DeviceCode* device_code_ = nullptr;
  Mutex mutex_;
  List<plait_lane*> idle_lanes_;
};

}  // namespace plait::runtime
