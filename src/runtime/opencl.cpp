// OpenCL 1.2 and later, through the ICD loader.
//
// Its buffers have no addresses, so each is given a range of its own in a space that exists only
// here. A launch turns an address back into a buffer and an offset.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cinttypes>
#include <cstdio>

#include "runtime/device.hpp"
#include "runtime/library.hpp"

namespace plait::runtime {
namespace {

// clang-format off
#define PLAIT_OPENCL_FUNCTIONS(F)                                                              \
  F(GetPlatformIDs) F(GetDeviceIDs) F(GetDeviceInfo) F(CreateContext) F(ReleaseContext)        \
  F(CreateCommandQueue) F(ReleaseCommandQueue) F(Finish) F(CreateBuffer) F(ReleaseMemObject)   \
  F(EnqueueWriteBuffer) F(EnqueueReadBuffer) F(EnqueueCopyBuffer) F(CreateProgramWithSource)   \
  F(BuildProgram) F(GetProgramBuildInfo) F(ReleaseProgram) F(CreateKernel) F(ReleaseKernel)    \
  F(SetKernelArg) F(GetKernelWorkGroupInfo) F(EnqueueNDRangeKernel) F(GetProgramInfo)          \
  F(CreateProgramWithBinary)
// clang-format on

struct Loader {
#define PLAIT_DECLARE(name) decltype(cl##name)* name;  // NOLINT(bugprone-macro-parentheses)
  PLAIT_OPENCL_FUNCTIONS(PLAIT_DECLARE)
#undef PLAIT_DECLARE
} cl;

cl_device_id device_ids[kMostDevices];

/// Of the extension cl_intel_required_subgroup_size.
constexpr cl_device_info kSubgroupSizes = 0x4108;
/// An address is a buffer's number, from 1, above this many bits of signed offset.
constexpr int kOffsetBits = 42;

bool load() {
  constexpr const char* kNames[] = {"libOpenCL.so.1", "libOpenCL.so"};
  // Tools such as Oclgrind preload a library that stands in for the loader.
  void* library = RTLD_DEFAULT;
  if (dlsym(library, "clGetPlatformIDs") == nullptr) {
    library = open_library(kNames);
    if (library == nullptr) return fault("no OpenCL loader is installed (%s)", last_fault());
  }
#define PLAIT_FIND(name) &&find_function(library, "cl" #name, cl.name)
  return true PLAIT_OPENCL_FUNCTIONS(PLAIT_FIND);
#undef PLAIT_FIND
}

template <class T>
T info(cl_device_id device, cl_device_info what) {
  T value{};
  cl.GetDeviceInfo(device, what, sizeof(value), &value, nullptr);
  return value;
}

/// A property of any length, with a zero after it.
template <class T>
bool info(cl_device_id device, cl_device_info what, List<T>& items) {
  size_t bytes = 0;
  return cl.GetDeviceInfo(device, what, 0, nullptr, &bytes) == CL_SUCCESS &&
         items.resize(static_cast<int64_t>(bytes / sizeof(T)) + 1) &&
         cl.GetDeviceInfo(device, what, bytes, items.begin(), nullptr) == CL_SUCCESS;
}

bool is_processor(cl_device_id device) {
  return (info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

/// GPUs come first, whatever their platform.
int count() {
  if (!load()) return 0;
  cl_platform_id platforms[kMostDevices];
  cl_uint platform_count = 0;
  if (cl.GetPlatformIDs(kMostDevices, platforms, &platform_count) != CL_SUCCESS) platform_count = 0;
  int found = 0;
  for (const bool wants_processor : {false, true}) {
    for (cl_platform_id platform :
         std::span(platforms, std::min<int>(platform_count, kMostDevices))) {
      cl_device_id ids[kMostDevices];
      cl_uint id_count = 0;
      if (cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, kMostDevices, ids, &id_count) != CL_SUCCESS)
        continue;
      for (cl_device_id id : std::span(ids, std::min<int>(id_count, kMostDevices))) {
        if (is_processor(id) == wants_processor && found < kMostDevices) device_ids[found++] = id;
      }
    }
  }
  if (found == 0) fault("the OpenCL loader finds no device; install its vendor's OpenCL driver");
  return found;
}

bool lists(const List<char>& words, const char* word) {
  const size_t length = std::strlen(word);
  for (const char* at = words.begin(); (at = std::strstr(at, word)) != nullptr; at += length) {
    if (at[length] == ' ' || at[length] == '\0') return true;
  }
  return false;
}

/// Schedules must know the size, so a device counts as having shuffles only if it can be told one.
int subgroup_of(cl_device_id device, const List<char>& extensions) {
  List<size_t> sizes;
  if (!lists(extensions, "cl_intel_required_subgroup_size") ||
      !(lists(extensions, "cl_intel_subgroups") || lists(extensions, "cl_khr_subgroup_shuffle")) ||
      !info(device, kSubgroupSizes, sizes)) {
    return 1;
  }
  for (const size_t size : {16, 32, 8}) {
    if (std::ranges::find(sizes, size) != sizes.end()) return static_cast<int>(size);
  }
  return 1;
}

bool describe(int ordinal, Traits& traits) {
  cl_device_id device = device_ids[ordinal];
  List<char> name;
  List<char> version;
  List<char> extensions;
  List<size_t> item_sizes;
  if (!info(device, CL_DEVICE_NAME, name) || !info(device, CL_DRIVER_VERSION, version) ||
      !info(device, CL_DEVICE_EXTENSIONS, extensions) ||
      !info(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, item_sizes)) {
    return fault("OpenCL device %d does not describe itself", ordinal);
  }
  const auto narrowed = [](uint64_t value) {
    return static_cast<int>(std::min<uint64_t>(value, INT32_MAX));
  };
  traits = {.memory_bytes = static_cast<int64_t>(info<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
            .units = narrowed(info<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS)),
            .parameter_bytes = narrowed(info<size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE)),
            .shared_bytes = narrowed(info<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE)),
            .group_threads = narrowed(
                std::min(info<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), item_sizes[0])),
            .subgroup = subgroup_of(device, extensions),
            .has_f64 = lists(extensions, "cl_khr_fp64"),
            .has_wide_atomics = lists(extensions, "cl_khr_int64_base_atomics") &&
                                lists(extensions, "cl_khr_int64_extended_atomics"),
            // Drivers for processors build under one lock, or are not safe without one.
            .builds_in_parallel = !is_processor(device),
            .is_only_a_processor = (info<cl_device_type>(device, CL_DEVICE_TYPE) &
                                    ~CL_DEVICE_TYPE_DEFAULT) == CL_DEVICE_TYPE_CPU};
  std::snprintf(traits.name, sizeof(traits.name), "%s", name.begin());
  std::snprintf(traits.binary_kind, sizeof(traits.binary_kind), "%s %s", version.begin(),
                name.begin());
  return true;
}

struct Program {
  cl_program handle = nullptr;
  List<cl_kernel> kernels;
};

class OpenClDevice final : public Device {
 public:
  bool open(int ordinal) {
    id_ = device_ids[ordinal];
    if (!describe(ordinal, traits_)) return false;
    if (info<cl_bool>(id_, CL_DEVICE_AVAILABLE) == CL_FALSE)
      return fault("%s is not available", traits_.name);
    if (info<cl_bool>(id_, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE)
      return fault("the driver of %s has no compiler", traits_.name);
    largest_buffer_ = std::min<cl_ulong>(info<cl_ulong>(id_, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
                                         cl_ulong{1} << (kOffsetBits - 2));
    most_threads_ = info<cl_uint>(id_, CL_DEVICE_ADDRESS_BITS) < 64 ? UINT32_MAX : INT64_MAX;
    const cl_context_properties properties[] = {
        CL_CONTEXT_PLATFORM, info<cl_context_properties>(id_, CL_DEVICE_PLATFORM), 0};
    cl_int result = CL_SUCCESS;
    context_ = cl.CreateContext(properties, 1, &id_, nullptr, nullptr, &result);
    if (!succeeded(result, "clCreateContext")) return false;
    common_queue_ = open_queue();
    if (common_queue_ == nullptr) cl.ReleaseContext(context_);
    return common_queue_ != nullptr;
  }

  void* allocate(int64_t bytes) override {
    if (bytes > largest_buffer_) {
      fault("%s is out of memory: %" PRId64
            " bytes were needed in one buffer, and it allows %" PRId64,
            traits_.name, bytes, largest_buffer_);
      return nullptr;
    }
    const Lock lock(mutex_);
    const int64_t number = std::ranges::find(buffers_, nullptr) - buffers_.begin();
    if (number == buffers_.size() && !buffers_.push(nullptr)) return nullptr;
    cl_int result = CL_SUCCESS;
    buffers_[number] = cl.CreateBuffer(context_, CL_MEM_READ_WRITE, bytes, nullptr, &result);
    if (result == CL_SUCCESS) return reinterpret_cast<void*>((number + 1) << kOffsetBits);
    buffers_[number] = nullptr;
    if (result == CL_INVALID_CONTEXT || result == CL_INVALID_VALUE) {
      succeeded(result, "clCreateBuffer");
    } else {
      out_of_memory(bytes);
    }
    return nullptr;
  }

  void release(void* memory) override {
    const Lock lock(mutex_);
    cl_mem& buffer = buffers_[(reinterpret_cast<int64_t>(memory) >> kOffsetBits) - 1];
    cl.ReleaseMemObject(buffer);
    buffer = nullptr;
  }

  Queue* open_queue() override {
    cl_int result = CL_SUCCESS;
    cl_command_queue queue = cl.CreateCommandQueue(context_, id_, 0, &result);
    return succeeded(result, "clCreateCommandQueue") ? reinterpret_cast<Queue*>(queue) : nullptr;
  }

  void close_queue(Queue* queue) override {
    cl.Finish(handle(queue));
    cl.ReleaseCommandQueue(handle(queue));
  }

  bool write(Queue* queue, void* to, const void* from, int64_t bytes) override {
    const Lock lock(mutex_);
    auto [buffer, offset] = resolve(to);
    return succeeded(cl.EnqueueWriteBuffer(handle(queue), buffer, CL_FALSE, offset, bytes, from, 0,
                                           nullptr, nullptr),
                     "clEnqueueWriteBuffer");
  }

  bool read(Queue* queue, void* to, const void* from, int64_t bytes) override {
    const Lock lock(mutex_);
    auto [buffer, offset] = resolve(from);
    return succeeded(cl.EnqueueReadBuffer(handle(queue), buffer, CL_FALSE, offset, bytes, to, 0,
                                          nullptr, nullptr),
                     "clEnqueueReadBuffer");
  }

  bool copy(Queue* queue, void* to, const void* from, int64_t bytes) override {
    const Lock lock(mutex_);
    const Place source = resolve(from);
    const Place target = resolve(to);
    return succeeded(cl.EnqueueCopyBuffer(handle(queue), source.buffer, target.buffer,
                                          source.offset, target.offset, bytes, 0, nullptr, nullptr),
                     "clEnqueueCopyBuffer");
  }

  bool finish(Queue* queue) override { return succeeded(cl.Finish(handle(queue)), "clFinish"); }

  Module* build(const char* text, std::span<const char* const> options) override {
    cl_int result = CL_SUCCESS;
    cl_program program = cl.CreateProgramWithSource(context_, 1, &text, nullptr, &result);
    return succeeded(result, "clCreateProgramWithSource") ? module_of(program, options) : nullptr;
  }

  bool binary_of(Module* module, List<char>& binary) override {
    cl_program program = reinterpret_cast<Program*>(module)->handle;
    const auto ask = [&](cl_program_info what, void* answer) {
      return succeeded(cl.GetProgramInfo(program, what, sizeof(size_t), answer, nullptr),
                       "clGetProgramInfo");
    };
    size_t bytes = 0;
    if (!ask(CL_PROGRAM_BINARY_SIZES, &bytes)) return false;
    if (bytes == 0) return fault("the driver of %s gives no binaries", traits_.name);
    if (!binary.resize(static_cast<int64_t>(bytes))) return false;
    char* into = binary.begin();
    return ask(CL_PROGRAM_BINARIES, static_cast<void*>(&into));
  }

  Module* load(std::span<const char> binary, std::span<const char* const> options) override {
    const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
    const size_t size = binary.size();
    cl_int result = CL_SUCCESS;
    cl_program program =
        cl.CreateProgramWithBinary(context_, 1, &id_, &size, &bytes, nullptr, &result);
    return succeeded(result, "clCreateProgramWithBinary") ? module_of(program, options) : nullptr;
  }

  void unload(Module* module) override {
    auto* program = reinterpret_cast<Program*>(module);
    for (cl_kernel kernel : program->kernels) {
      if (kernel != nullptr) cl.ReleaseKernel(kernel);
    }
    cl.ReleaseProgram(program->handle);
    destroy(program);
  }

  Function* find(Module* module, const Kernel& kernel) override {
    auto& program = *reinterpret_cast<Program*>(module);
    if (!program.kernels.push(nullptr)) return nullptr;
    cl_int result = CL_SUCCESS;
    cl_kernel made = program.kernels.back() = cl.CreateKernel(program.handle, kernel.name, &result);
    return succeeded(result, "clCreateKernel") ? reinterpret_cast<Function*>(made) : nullptr;
  }

  /// A kernel holds its arguments until it is enqueued, so threads take turns.
  bool launch(Queue* queue, const Dispatch& dispatch) override {
    const Kernel& kernel = *dispatch.kernel;
    if (dispatch.groups > most_threads_ / kernel.threads) {
      return fault("%s needs %" PRId64 " groups of threads, which is more than %s can launch",
                   kernel.name, dispatch.groups, traits_.name);
    }
    auto* function = reinterpret_cast<cl_kernel>(dispatch.function);
    const Lock lock(mutex_);
    cl_uint position = 0;
    static_assert(sizeof(cl_mem) == sizeof(cl_long));
    const auto pass = [&](const void* value) {
      return succeeded(cl.SetKernelArg(function, position++, sizeof(cl_long), value),
                       "clSetKernelArg");
    };
    for (int n = 0; n < kernel.parameters(); ++n) {
      const bool is_scalar = n >= kernel.pointers && n < kernel.pointers + kernel.scalars;
      const Place place = is_scalar ? Place{} : resolve(reinterpret_cast<void*>(dispatch.args[n]));
      if (!(is_scalar ? pass(&dispatch.args[n]) : pass(&place.buffer))) return false;
      if (n < kernel.pointers && !pass(&place.offset)) return false;
    }
    const size_t local = kernel.threads;
    const size_t global = local * dispatch.groups;
    const cl_int result = cl.EnqueueNDRangeKernel(handle(queue), function, 1, nullptr, &global,
                                                  &local, 0, nullptr, nullptr);
    if (result != CL_INVALID_WORK_GROUP_SIZE) return succeeded(result, kernel.name);
    size_t most = 0;
    cl.GetKernelWorkGroupInfo(function, id_, CL_KERNEL_WORK_GROUP_SIZE, sizeof(most), &most,
                              nullptr);
    return fault("%s needs groups of %zu threads, but %s allows it only %zu", kernel.name, local,
                 traits_.name, most);
  }

 private:
  struct Place {
    cl_mem buffer;
    cl_long offset;
  };

  static cl_command_queue handle(Queue* queue) { return reinterpret_cast<cl_command_queue>(queue); }

  /// Under the lock. An address of no buffer's gives the null buffer.
  Place resolve(const void* address) const {
    const auto bits = reinterpret_cast<int64_t>(address);
    const int64_t number = (bits + (int64_t{1} << (kOffsetBits - 1))) >> kOffsetBits;
    if (number < 1 || number > buffers_.size()) return {};
    return {buffers_[number - 1], bits - (number << kOffsetBits)};
  }

  /// Builds the program, which it takes over.
  Module* module_of(cl_program handle, std::span<const char* const> options) const {
    Program* program = compile(handle, options) ? create<Program>() : nullptr;
    if (program != nullptr) {
      program->handle = handle;
    } else {
      cl.ReleaseProgram(handle);
    }
    return reinterpret_cast<Module*>(program);
  }

  bool compile(cl_program program, std::span<const char* const> options) const {
    List<char> line;
    const bool can_round = (info<cl_device_fp_config>(id_, CL_DEVICE_SINGLE_FP_CONFIG) &
                            CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
    for (const char* option : options) {
      if (!can_round && std::strcmp(option, "-cl-fp32-correctly-rounded-divide-sqrt") == 0)
        continue;
      if (!line.append({option, std::strlen(option)}) || !line.push(' ')) return false;
    }
    if (!line.push('\0')) return false;
    const cl_int result = cl.BuildProgram(program, 1, &id_, line.begin(), nullptr, nullptr);
    if (result != CL_BUILD_PROGRAM_FAILURE) return succeeded(result, "clBuildProgram");
    size_t bytes = 0;
    List<char> log;
    cl.GetProgramBuildInfo(program, id_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
    if (!log.resize(static_cast<int64_t>(bytes) + 1)) return false;
    cl.GetProgramBuildInfo(program, id_, CL_PROGRAM_BUILD_LOG, bytes, log.begin(), nullptr);
    return fault("the driver of %s cannot compile a kernel: %s", traits_.name, log.begin());
  }

  /// A driver may put off allocating a buffer until its first use.
  bool succeeded(cl_int result, const char* what) const {
    if (result == CL_SUCCESS) return true;
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY)
      return fault("%s is out of memory, in %s", traits_.name, what);
    return fault("%s failed on %s with OpenCL's error %d%s", what, traits_.name, result,
                 result == CL_OUT_OF_RESOURCES ? " (out of resources)" : "");
  }

  cl_device_id id_ = nullptr;
  cl_context context_ = nullptr;
  int64_t largest_buffer_ = 0;
  int64_t most_threads_ = 0;
  Mutex mutex_;
  List<cl_mem> buffers_;  ///< By number. Null where one has been released.
};

Device* open(int ordinal) {
  auto* device = create<OpenClDevice>();
  if (device == nullptr || device->open(ordinal)) return device;
  destroy(device);
  return nullptr;
}

}  // namespace

constinit const Vendor kOpenCl{"OpenCL", count, describe, open, [] { return true; }};

}  // namespace plait::runtime
