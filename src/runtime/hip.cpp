// AMD's GPUs: hiprtc, and the HIP runtime of ROCm 6 or later.
#include <cstdio>

#include "runtime/library.hpp"
#include "runtime/stream_device.hpp"

namespace plait::runtime {
namespace {

using cuda::kSuccess;

constexpr const char* kVariables[] = {"ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"};
constexpr const char* kFolders[] = {"/opt/rocm/lib"};
constexpr const char* kInPackages[] = {"torch/lib", "_rocm_sdk_core/lib"};
constexpr Places kPlaces{kVariables, kFolders, kInPackages};

cuda::Driver driver;
cuda::Amd amd;
cuda::Compiler compiler;

#define PLAIT_FIND(name, symbol, ...) &&find_function(library, #symbol, table.name)
#define PLAIT_FIND_SHARED(name, nvidia, ...) PLAIT_FIND(name, __VA_ARGS__)

bool bind(void* library, cuda::Amd& table) { return true PLAIT_AMD_FUNCTIONS(PLAIT_FIND); }
bool bind(void* library, cuda::Driver& table) {
  return true PLAIT_DRIVER_FUNCTIONS(PLAIT_FIND_SHARED);
}
bool bind(void* library, cuda::Compiler& table) {
  return true PLAIT_COMPILER_FUNCTIONS(PLAIT_FIND_SHARED);
}

#undef PLAIT_FIND_SHARED
#undef PLAIT_FIND

bool load_compiler() {
  constexpr const char* kNames[] = {"libhiprtc.so.8", "libhiprtc.so.7", "libhiprtc.so.6",
                                    "libhiprtc.so"};
  void* library = open_library(kNames, kPlaces);
  if (library == nullptr) {
    return fault(
        "AMD's compiler hiprtc is not installed (%s); it comes with ROCm, or set "
        "PLAIT_LIBRARY_PATH to its folder",
        last_fault());
  }
  return bind(library, compiler);
}

int count() {
  // PyTorch's copies have no version in their names.
  constexpr const char* kNames[] = {"libamdhip64.so.8", "libamdhip64.so.7", "libamdhip64.so.6",
                                    "libamdhip64.so"};
  void* library = open_library(kNames, kPlaces);
  if (library == nullptr) {
    fault("AMD's HIP runtime, of ROCm 6 or later, is not installed (%s)", last_fault());
    return 0;
  }
  return bind(library, driver) && bind(library, amd) ? StreamDevice::count(driver, "AMD") : 0;
}

bool properties_of(int ordinal, cuda::amd::Properties& properties) {
  return amd.properties(&properties, ordinal) == kSuccess ||
         fault("HIP device %d does not give its architecture", ordinal);
}

bool describe(int ordinal, Traits& traits) {
  using namespace cuda::amd;
  Properties properties{};
  if (!StreamDevice::describe(driver, {kUnits, kSharedBytes, kGroupThreads, kSubgroup}, ordinal,
                              traits) ||
      !properties_of(ordinal, properties)) {
    return false;
  }
  std::snprintf(traits.architecture, sizeof(traits.architecture), "%.*s",
                static_cast<int>(std::strcspn(properties.architecture, ":")),
                properties.architecture);
  std::snprintf(traits.binary_kind, sizeof(traits.binary_kind), "%s", properties.architecture);
  return true;
}

class HipDevice final : public StreamDevice {
 public:
  HipDevice() : StreamDevice(driver) {}

  bool open(int ordinal) {
    ordinal_ = ordinal;
    cuda::amd::Properties properties{};
    if (!runtime::describe(ordinal, traits_) || !properties_of(ordinal, properties)) return false;
    std::snprintf(option_, sizeof(option_), "--offload-arch=%s", properties.architecture);
    common_queue_ = open_queue();
    return common_queue_ != nullptr;
  }

  /// HIP keeps an error until it is asked for, and another library would take it for its own.
  void* allocate(int64_t bytes) override {
    void* memory = StreamDevice::allocate(bytes);
    if (memory == nullptr) amd.take_error();
    return memory;
  }

  Module* build(const char* text, std::span<const char* const> options) override {
    if (!has_compiler(Api::Hip)) return nullptr;
    return build_with(compiler, {compiler.binary_size, compiler.binary}, text, options, option_);
  }

 private:
  int enter() override {
    int before = 0;
    const bool entered = succeeded(amd.current_device(&before), "respond") &&
                         (before == ordinal_ || succeeded(amd.set_device(ordinal_), "respond"));
    return entered ? before : -1;
  }

  void leave(int before) override {
    if (before != ordinal_) amd.set_device(before);
  }

  /// HIP counts a launch's threads in 32 bits.
  int64_t most_groups(const Kernel& kernel) const override {
    return std::min<int64_t>(UINT32_MAX / kernel.threads, INT32_MAX);
  }

  int ordinal_ = 0;
  char option_[288] = "";
};

Device* open(int ordinal) {
  auto* device = create<HipDevice>();
  if (device == nullptr || device->open(ordinal)) return device;
  destroy(device);
  return nullptr;
}

}  // namespace

constinit const Vendor kHip{"HIP", count, describe, open, load_compiler};

}  // namespace plait::runtime
