// The only file of a library that leads to the vendors' code, and is linked only for a GPU.
#include "runtime/needs.hpp"
#include "runtime/standalone/image.hpp"

namespace plait::runtime {
namespace {

Api api_of(int32_t device_type) {
  return device_type == PLAIT_CUDA ? Api::Cuda : device_type == PLAIT_HIP ? Api::Hip : Api::OpenCl;
}

}  // namespace

extern "C" void* plait_own_open_device() {
  const plait_model& model = *kImage.model;
  const plait_gpu& gpu = kImage.gpu;
  const Api api = api_of(model.device_type);
  const Needs needs{gpu.architecture, gpu.subgroup,     gpu.group_threads,
                    gpu.shared_bytes, gpu.has_f64 != 0, gpu.has_wide_atomics != 0};
  Device* device =
      can_run(api, model.device_id, needs) ? open_device(api, model.device_id) : nullptr;
  if (device == nullptr) fault("%s cannot run here: %s", model.target, last_fault());
  return device;
}

}  // namespace plait::runtime
