#include "runtime/model/variant.hpp"

#include <unistd.h>

namespace plait::runtime {
namespace {

constexpr int64_t kMostIdleLanes = 16;

}  // namespace

bool Variant::load(plait_host_function entry, std::span<const void* const> weights, Device* device,
                   BuildProgress progress) {
  entry_ = entry;
  if (!weights_.append(weights)) return false;
  if (device == nullptr) return true;
  process_ = getpid();
  if (!build_kernels(*device, progress) ||
      !device->weights().acquire(code[&Code::weights], code->is_apart, weights_)) {
    return false;
  }
  device_ = device;
  return true;
}

bool Variant::build_kernels(Device& device, BuildProgress progress) {
  for (const Code::GpuKernel& kernel : code[&Code::gpu_kernels]) {
    if (!kernels_.push({kernel.form, code.text(kernel.name), code.text(kernel.text)})) return false;
  }
  for (const Text option : code[&Code::options]) {
    if (!options_.push(code.text(option))) return false;
  }
  for (const auto& [first, count, bytes] : code[&Code::binaries]) {
    if (!binaries_.push({first, count, code[bytes]})) return false;
  }
  device_code_ = create<DeviceCode>(
      device, KernelSet{code.text(code->prelude), kernels_, options_, code[&Code::source_of_launch],
                        binaries_, code.text(code->built_for)});
  return device_code_ != nullptr && device_code_->build_all(progress);
}

Variant::~Variant() {
  // The driver's threads, which releasing anything would wait for, are in the parent.
  if (is_inherited()) return;
  for (plait_lane* lane : idle_lanes_) destroy(lane);
  destroy(device_code_);
  if (device_ != nullptr) device_->weights().release(weights_);
}

bool Variant::is_inherited() const { return process_ != 0 && process_ != getpid(); }

bool Variant::can_run(const char* target) const {
  if (refusal_ != nullptr) return fault("%s cannot run here: %s", target, refusal_);
  return !is_inherited() ||
         fault(
             "a program for %s cannot be used after a fork, which no GPU's driver survives; start "
             "the process anew, and load or unpickle the program there",
             target);
}

plait_lane* Variant::take_lane() {
  if (const Lock lock(mutex_); !idle_lanes_.empty()) return idle_lanes_.pop();
  return create<plait_lane>(*device_code_, code->is_apart);
}

void Variant::keep_lane(plait_lane* lane) {
  if (const Lock lock(mutex_); idle_lanes_.size() < kMostIdleLanes && idle_lanes_.push(lane))
    return;
  destroy(lane);
}

}  // namespace plait::runtime
