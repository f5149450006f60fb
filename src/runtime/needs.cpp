#include "runtime/needs.hpp"

namespace plait::runtime {
namespace {

bool has_all(const Traits& device, Api api, const Needs& needs) {
  const bool suits = api == Api::Cuda
                         ? capability_of(device.architecture) >= capability_of(needs.architecture)
                         : std::strcmp(device.architecture, needs.architecture) == 0;
  if (!suits) return fault("%s is %s", device.name, device.architecture);
  if (device.group_threads < needs.group_threads) {
    return fault("%s allows groups of %d threads, and %d are needed", device.name,
                 device.group_threads, needs.group_threads);
  }
  if (needs.subgroup > 1 && device.subgroup != needs.subgroup)
    return fault("%s has no shuffles in subgroups of %d", device.name, needs.subgroup);
  if (device.shared_bytes < needs.shared_bytes) {
    return fault("%s has %d bytes of shared memory, not %d", device.name, device.shared_bytes,
                 needs.shared_bytes);
  }
  if (needs.f64 && !device.has_f64) return fault("%s lacks f64", device.name);
  if (needs.wide_atomics && !device.has_wide_atomics)
    return fault("%s lacks 64-bit atomics", device.name);
  return true;
}

}  // namespace

int capability_of(const char* architecture) {
  return std::strncmp(architecture, "sm_", 3) == 0 ? std::atoi(architecture + 3) : 0;
}

bool can_run(Api api, int ordinal, const Needs& needs) {
  Traits traits{};
  return describe_device(api, ordinal, traits) && has_all(traits, api, needs);
}

}  // namespace plait::runtime
