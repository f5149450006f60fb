#include "runtime/device.hpp"

#include <cinttypes>

#include "runtime/clock.hpp"

namespace plait::runtime {
namespace {

struct Registry {
  const Vendor& vendor;
  Mutex mutex;
  int count = 0;
  bool has_compiler = false;
  Device* devices[kMostDevices] = {};

  /// Until there are some, it looks again each time.
  int counted() {
    if (count == 0) count = std::min(vendor.count(), kMostDevices);
    return count;
  }

  bool has(int ordinal) {
    if (counted() == 0) return false;
    return (ordinal >= 0 && ordinal < count) ||
           fault("there is no %s device %d; the last is %d", vendor.name, ordinal, count - 1);
  }
};

constinit Registry registries[] = {{kCuda}, {kHip}, {kOpenCl}};

Registry& registry_of(Api api) { return registries[static_cast<int>(api)]; }

}  // namespace

bool Device::time(Queue* queue, const Dispatch& dispatch, double& seconds) {
  if (!finish(queue)) return false;
  const double start = now();
  if (!launch(queue, dispatch) || !finish(queue)) return false;
  seconds = now() - start;
  return true;
}

bool Device::out_of_memory(int64_t bytes) const {
  return fault("%s is out of memory: %" PRId64 " more bytes were needed, and it has %" PRId64
               " in all",
               traits_.name, bytes, traits_.memory_bytes);
}

int count_devices(Api api) {
  Registry& registry = registry_of(api);
  const Lock lock(registry.mutex);
  return registry.counted();
}

bool describe_device(Api api, int ordinal, Traits& traits) {
  Registry& registry = registry_of(api);
  const Lock lock(registry.mutex);
  return registry.has(ordinal) && registry.vendor.describe(ordinal, traits);
}

Device* open_device(Api api, int ordinal) {
  Registry& registry = registry_of(api);
  const Lock lock(registry.mutex);
  if (!registry.has(ordinal)) return nullptr;
  Device*& device = registry.devices[ordinal];
  if (device == nullptr) device = registry.vendor.open(ordinal);
  return device;
}

bool has_compiler(Api api) {
  Registry& registry = registry_of(api);
  const Lock lock(registry.mutex);
  if (!registry.has_compiler)
    registry.has_compiler = registry.has(0) && registry.vendor.load_compiler();
  return registry.has_compiler;
}

}  // namespace plait::runtime
