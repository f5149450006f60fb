// NVIDIA's GPUs: NVRTC, and the driver API on the primary context, which PyTorch and CuPy use too.
//
// A recording is a CUDA graph. It is built node by node, since capturing a stream would forbid
// other threads the default stream meanwhile.
#include <cstdio>

#include "runtime/library.hpp"
#include "runtime/stream_device.hpp"

namespace plait::runtime {
namespace {

using cuda::kSuccess;

constexpr int kOldestDriver = 12000;
constexpr int kNewerDriver = 12030;

cuda::Driver driver;
cuda::Nvidia nvidia;
int driver_version = 0;
cuda::Compiler compiler;
cuda::Nvrtc nvrtc;

#define PLAIT_FIND(name, symbol, ...) &&find_function(library, #symbol, table.name)

bool bind(void* library, cuda::Driver& table) { return true PLAIT_DRIVER_FUNCTIONS(PLAIT_FIND); }
bool bind(void* library, cuda::Nvidia& table) {
  return true PLAIT_NVIDIA_FUNCTIONS(PLAIT_FIND) &&
         (driver_version < kNewerDriver || (true PLAIT_NEWER_NVIDIA_FUNCTIONS(PLAIT_FIND)));
}
bool bind(void* library, cuda::Compiler& table) {
  return true PLAIT_COMPILER_FUNCTIONS(PLAIT_FIND);
}
bool bind(void* library, cuda::Nvrtc& table) { return true PLAIT_NVRTC_FUNCTIONS(PLAIT_FIND); }

#undef PLAIT_FIND

bool load_driver() {
  constexpr const char* kNames[] = {"libcuda.so.1"};
  // Where container runtimes and Windows' Linux subsystem mount it.
  constexpr const char* kFolders[] = {"/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"};
  void* library = open_library(kNames, {.folders = kFolders});
  if (library == nullptr) return fault("NVIDIA's driver is not installed (%s)", last_fault());
  cuda::Result (*version)(int*) = nullptr;
  if (!find_function(library, "cuDriverGetVersion", version)) return false;
  if (version(&driver_version) != kSuccess || driver_version < kOldestDriver) {
    return fault("NVIDIA's driver is for CUDA %d.%d, and plait needs one for 12.0 or later",
                 driver_version / 1000, driver_version % 1000 / 10);
  }
  return bind(library, driver) && bind(library, nvidia);
}

/// 90 for sm_90.
int capability_of(int ordinal) {
  int device = 0;
  int major = 0;
  int minor = 0;
  driver.device(&device, ordinal);
  driver.attribute(&major, cuda::nvidia::kMajor, device);
  driver.attribute(&minor, cuda::nvidia::kMinor, device);
  return 10 * major + minor;
}

/// NVRTC 13 has dropped all that came before Turing.
bool has_older_device() {
  int devices = 0;
  driver.count(&devices);
  for (int ordinal = 0; ordinal < devices; ++ordinal) {
    if (capability_of(ordinal) < 75) return true;
  }
  return false;
}

/// A driver loads what its own major version of NVRTC, or an older one, has compiled.
bool load_compiler() {
  constexpr const char* kNames[] = {"libnvrtc.so.14", "libnvrtc.so.13", "libnvrtc.so.12"};
  constexpr const char* kVariables[] = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"};
  constexpr const char* kFolders[] = {"/usr/local/cuda/lib64", "/opt/cuda/lib64"};
  constexpr const char* kInPackages[] = {"nvidia/cu14/lib", "nvidia/cu13/lib",
                                         "nvidia/cuda_nvrtc/lib"};
  const size_t usable = std::min<size_t>(driver_version / 1000 - 11, std::size(kNames));
  const auto open_oldest = [&](size_t count) {
    return open_library(std::span(kNames).last(count), {kVariables, kFolders, kInPackages});
  };
  void* library = has_older_device() ? open_oldest(1) : nullptr;
  if (library == nullptr) library = open_oldest(usable);
  if (library == nullptr) {
    return fault(
        "NVIDIA's compiler NVRTC is not installed (%s); it comes with the CUDA toolkit and with "
        "PyTorch, or set PLAIT_LIBRARY_PATH to its folder",
        last_fault());
  }
  if (!bind(library, compiler) || !bind(library, nvrtc)) return false;
  // NVRTC opens this by its name alone, which fails in a folder that the loader does not search.
  int major = 0;
  int minor = 0;
  char builtins[64];
  compiler.version(&major, &minor);
  std::snprintf(builtins, sizeof(builtins), "libnvrtc-builtins.so.%d.%d", major, minor);
  open_beside(reinterpret_cast<void*>(compiler.version), builtins);
  return true;
}

int count() { return load_driver() ? StreamDevice::count(driver, "NVIDIA") : 0; }

bool describe(int ordinal, Traits& traits) {
  using namespace cuda::nvidia;
  if (!StreamDevice::describe(driver, {kUnits, kSharedBytes, kGroupThreads, kSubgroup}, ordinal,
                              traits)) {
    return false;
  }
  std::snprintf(traits.architecture, sizeof(traits.architecture), "sm_%d", capability_of(ordinal));
  std::snprintf(traits.binary_kind, sizeof(traits.binary_kind), "%s", traits.architecture);
  return true;
}

struct Graph {
  void* graph = nullptr;  ///< Its nodes name those of the instance, so it must last as long.
  void* instance = nullptr;
  List<void*> nodes;
};

class CudaDevice final : public StreamDevice {
 public:
  CudaDevice() : StreamDevice(driver) {}

  bool open(int ordinal) {
    int device = 0;
    capability_ = capability_of(ordinal);
    if (!runtime::describe(ordinal, traits_) ||
        !succeeded(driver.device(&device, ordinal), "start") ||
        !succeeded(nvidia.retain_context(&context_, device), "start")) {
      return false;
    }
    common_queue_ = open_queue();
    if (common_queue_ == nullptr) nvidia.release_context(device);
    return common_queue_ != nullptr;
  }

  /// For a device that is newer than NVRTC, the driver finishes the job from PTX.
  Module* build(const char* text, std::span<const char* const> options) override {
    if (!has_compiler(Api::Cuda)) return nullptr;
    int count = 0;
    List<int> known;
    nvrtc.architecture_count(&count);
    if (!known.resize(count + 1)) return nullptr;
    nvrtc.architectures(known.begin());
    int nearest = 0;
    for (const int capability : known) {
      if (capability <= capability_) nearest = std::max(nearest, capability);
    }
    if (nearest == 0) {
      fault("%s (sm_%d) is too old for this version of NVRTC; install NVRTC 12", traits_.name,
            capability_);
      return nullptr;
    }
    const bool is_known = nearest == capability_;
    char option[64];
    // Hopper's own instructions need the suffix.
    std::snprintf(option, sizeof(option), "--gpu-architecture=%s_%d%s", is_known ? "sm" : "compute",
                  nearest, is_known && nearest == 90 ? "a" : "");
    const Image image =
        is_known ? Image{compiler.binary_size, compiler.binary} : Image{nvrtc.ptx_size, nvrtc.ptx};
    return build_with(compiler, image, text, options, option);
  }

  /// A kernel must opt in to more than 48 KiB of shared memory.
  Function* find(Module* module, const Kernel& kernel) override {
    Function* function = StreamDevice::find(module, kernel);
    if (function == nullptr || kernel.dynamic_shared_bytes == 0) return function;
    const Current current(*this);
    const bool allowed =
        current && succeeded(nvidia.set_attribute(function, cuda::nvidia::kDynamicSharedBytes,
                                                  kernel.dynamic_shared_bytes),
                             "give a kernel its shared memory");
    return allowed ? function : nullptr;
  }

  bool records() const override { return true; }

  Recording* record(std::span<const Dispatch> dispatches) override {
    const Current current(*this);
    Graph* graph = current ? create<Graph>() : nullptr;
    auto* recording = reinterpret_cast<Recording*>(graph);
    if (graph == nullptr || fill(*graph, dispatches)) return recording;
    discard(recording);
    return nullptr;
  }

  bool amend(Recording* recording, int64_t position, const Dispatch& dispatch) override {
    const auto& graph = *reinterpret_cast<Graph*>(recording);
    const Current current(*this);
    Parameters parameters;
    const cuda::KernelNode node = node_for(dispatch, parameters);
    return current && prepare(dispatch, parameters) &&
           succeeded(nvidia.set_node(graph.instance, graph.nodes[position], &node),
                     "update a graph");
  }

  bool replay(Queue* queue, Recording* recording) override {
    const Current current(*this);
    return current &&
           succeeded(nvidia.launch_graph(reinterpret_cast<Graph*>(recording)->instance, queue),
                     "launch a graph");
  }

  void discard(Recording* recording) override {
    auto* graph = reinterpret_cast<Graph*>(recording);
    if (const Freeing freeing(*this); freeing) {
      if (graph->instance != nullptr) nvidia.destroy_instance(graph->instance);
      if (graph->graph != nullptr) nvidia.destroy_graph(graph->graph);
    }
    destroy(graph);
  }

 private:
  int enter() override { return succeeded(nvidia.push_context(context_), "respond") ? 0 : -1; }

  void leave(int) override {
    void* popped = nullptr;
    nvidia.pop_context(&popped);
  }

  int64_t most_groups(const Kernel&) const override { return INT32_MAX; }

  static cuda::KernelNode node_for(const Dispatch& dispatch, Parameters& parameters) {
    return {.function = dispatch.function,
            .grid = {static_cast<unsigned>(dispatch.groups), 1, 1},
            .block = {static_cast<unsigned>(dispatch.kernel->threads), 1, 1},
            .shared_bytes = static_cast<unsigned>(dispatch.kernel->dynamic_shared_bytes),
            .params = parameters.addresses};
  }

  bool fill(Graph& graph, std::span<const Dispatch> dispatches) const {
    const auto did = [&](cuda::Result result) { return succeeded(result, "make a graph"); };
    if (!did(nvidia.create_graph(&graph.graph, 0))) return false;
    Parameters parameters;
    for (const Dispatch& dispatch : dispatches) {
      const cuda::KernelNode node = node_for(dispatch, parameters);
      void* const* before = graph.nodes.empty() ? nullptr : &graph.nodes.back();
      const bool overlaps =
          before != nullptr && dispatch.kernel->starts_early && nvidia.add_edges != nullptr;
      const cuda::EarlyEdge edge;
      void* added = nullptr;
      if (!prepare(dispatch, parameters) ||
          !did(nvidia.add_node(&added, graph.graph, before, before == nullptr || overlaps ? 0 : 1,
                               &node)) ||
          (overlaps && !did(nvidia.add_edges(graph.graph, before, &added, &edge, 1))) ||
          !graph.nodes.push(added)) {
        return false;
      }
    }
    return did(nvidia.instantiate(&graph.instance, graph.graph, 0));
  }

  void* context_ = nullptr;
  int capability_ = 0;
};

Device* open(int ordinal) {
  auto* device = create<CudaDevice>();
  if (device == nullptr || device->open(ordinal)) return device;
  destroy(device);
  return nullptr;
}

}  // namespace

constinit const Vendor kCuda{"CUDA", count, describe, open, load_compiler};

}  // namespace plait::runtime
