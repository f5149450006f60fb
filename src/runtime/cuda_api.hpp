// The parts of CUDA's driver API and of HIP that plait calls, declared here so that building it
// needs neither toolkit. The two agree in all but names, and so do NVRTC and hiprtc.
#pragma once

#include <cstddef>

namespace plait::runtime::cuda {

using Result = int;
inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
/// The capture mode in which a thread may make any call while a stream is being captured.
inline constexpr int kRelaxedCapture = 2;

/// CUDA_KERNEL_NODE_PARAMS_v2.
struct KernelNode {
  void* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** params;
  void** extra;
  void* kernel;
  void* context;
};

/// CUgraphEdgeData. The default lets the later kernel start when the earlier one says so.
struct EarlyEdge {
  unsigned char from_port = 1;
  unsigned char to_port = 0;
  unsigned char type = 1;
  unsigned char reserved[5] = {};
};

// Each entry has plait's name, NVIDIA's, AMD's and the parameters. Every handle and every address
// on a device has 64 bits, and is a `void*` here.
// clang-format off
#define PLAIT_DRIVER_FUNCTIONS(F)                                                                  \
  F(init, cuInit, hipInit, unsigned)                                                               \
  F(error_text, cuGetErrorString, hipDrvGetErrorString, Result, const char**)                      \
  F(count, cuDeviceGetCount, hipGetDeviceCount, int*)                                              \
  F(device, cuDeviceGet, hipDeviceGet, int*, int)                                                  \
  F(name, cuDeviceGetName, hipDeviceGetName, char*, int, int)                                      \
  F(memory, cuDeviceTotalMem_v2, hipDeviceTotalMem, size_t*, int)                                  \
  F(attribute, cuDeviceGetAttribute, hipDeviceGetAttribute, int*, int, int)                        \
  F(synchronize, cuCtxSynchronize, hipDeviceSynchronize, void)                                     \
  F(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode,  \
    int*)                                                                                          \
  F(allocate, cuMemAlloc_v2, hipMalloc, void**, size_t)                                            \
  F(free, cuMemFree_v2, hipFree, void*)                                                            \
  F(write, cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync, void*, const void*, size_t, void*)            \
  F(read, cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync, void*, const void*, size_t, void*)             \
  F(copy, cuMemcpyDtoDAsync_v2, hipMemcpyDtoDAsync, void*, const void*, size_t, void*)             \
  F(create_stream, cuStreamCreate, hipStreamCreateWithFlags, void**, unsigned)                     \
  F(destroy_stream, cuStreamDestroy_v2, hipStreamDestroy, void*)                                   \
  F(finish_stream, cuStreamSynchronize, hipStreamSynchronize, void*)                               \
  F(create_event, cuEventCreate, hipEventCreateWithFlags, void**, unsigned)                        \
  F(destroy_event, cuEventDestroy_v2, hipEventDestroy, void*)                                      \
  F(record_event, cuEventRecord, hipEventRecord, void*, void*)                                     \
  F(elapsed, cuEventElapsedTime, hipEventElapsedTime, float*, void*, void*)                        \
  F(load, cuModuleLoadData, hipModuleLoadData, void**, const void*)                                \
  F(unload, cuModuleUnload, hipModuleUnload, void*)                                                \
  F(function, cuModuleGetFunction, hipModuleGetFunction, void**, void*, const char*)               \
  F(launch, cuLaunchKernel, hipModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned,  \
    unsigned, unsigned, unsigned, void*, void**, void**)

#define PLAIT_COMPILER_FUNCTIONS(F)                                                                \
  F(version, nvrtcVersion, hiprtcVersion, int*, int*)                                              \
  F(create, nvrtcCreateProgram, hiprtcCreateProgram, void**, const char*, const char*, int,        \
    const char* const*, const char* const*)                                                        \
  F(destroy, nvrtcDestroyProgram, hiprtcDestroyProgram, void**)                                    \
  F(compile, nvrtcCompileProgram, hiprtcCompileProgram, void*, int, const char* const*)            \
  F(log_size, nvrtcGetProgramLogSize, hiprtcGetProgramLogSize, void*, size_t*)                     \
  F(log, nvrtcGetProgramLog, hiprtcGetProgramLog, void*, char*)                                    \
  F(binary_size, nvrtcGetCUBINSize, hiprtcGetCodeSize, void*, size_t*)                             \
  F(binary, nvrtcGetCUBIN, hiprtcGetCode, void*, char*)

// Those of one vendor alone.
#define PLAIT_NVIDIA_FUNCTIONS(F)                                                                  \
  F(retain_context, cuDevicePrimaryCtxRetain, void**, int)                                         \
  F(release_context, cuDevicePrimaryCtxRelease_v2, int)                                            \
  F(push_context, cuCtxPushCurrent_v2, void*)                                                      \
  F(pop_context, cuCtxPopCurrent_v2, void**)                                                       \
  F(set_attribute, cuFuncSetAttribute, void*, int, int)                                            \
  F(create_graph, cuGraphCreate, void**, unsigned)                                                 \
  F(destroy_graph, cuGraphDestroy, void*)                                                          \
  F(add_node, cuGraphAddKernelNode_v2, void**, void*, void* const*, size_t, const KernelNode*)     \
  F(instantiate, cuGraphInstantiateWithFlags, void**, void*, unsigned long long)                   \
  F(destroy_instance, cuGraphExecDestroy, void*)                                                   \
  F(set_node, cuGraphExecKernelNodeSetParams_v2, void*, void*, const KernelNode*)                  \
  F(launch_graph, cuGraphLaunch, void*, void*)

// Since CUDA 12.3.
#define PLAIT_NEWER_NVIDIA_FUNCTIONS(F)                                                            \
  F(add_edges, cuGraphAddDependencies_v2, void*, void* const*, void* const*, const EarlyEdge*,     \
    size_t)

#define PLAIT_NVRTC_FUNCTIONS(F)                                                                   \
  F(architecture_count, nvrtcGetNumSupportedArchs, int*)                                           \
  F(architectures, nvrtcGetSupportedArchs, int*)                                                   \
  F(ptx_size, nvrtcGetPTXSize, void*, size_t*)                                                     \
  F(ptx, nvrtcGetPTX, void*, char*)

#define PLAIT_AMD_FUNCTIONS(F)                                                                     \
  F(current_device, hipGetDevice, int*)                                                            \
  F(set_device, hipSetDevice, int)                                                                 \
  F(properties, hipGetDevicePropertiesR0600, void*, int)                                           \
  F(take_error, hipGetLastError, void)
// clang-format on

#define PLAIT_DECLARE_SHARED(name, nvidia, amd, ...) Result (*name)(__VA_ARGS__);
#define PLAIT_DECLARE(name, symbol, ...) Result (*name)(__VA_ARGS__);
struct Driver {
  PLAIT_DRIVER_FUNCTIONS(PLAIT_DECLARE_SHARED)
};
struct Compiler {
  PLAIT_COMPILER_FUNCTIONS(PLAIT_DECLARE_SHARED)
};
struct Nvidia {
  PLAIT_NVIDIA_FUNCTIONS(PLAIT_DECLARE)
  PLAIT_NEWER_NVIDIA_FUNCTIONS(PLAIT_DECLARE)
};
struct Nvrtc {
  PLAIT_NVRTC_FUNCTIONS(PLAIT_DECLARE)
};
struct Amd {
  PLAIT_AMD_FUNCTIONS(PLAIT_DECLARE)
};
#undef PLAIT_DECLARE_SHARED
#undef PLAIT_DECLARE

/// Values of CUdevice_attribute and of CUfunction_attribute.
namespace nvidia {
inline constexpr int kGroupThreads = 1;
inline constexpr int kSubgroup = 10;
inline constexpr int kUnits = 16;
inline constexpr int kMajor = 75;
inline constexpr int kMinor = 76;
inline constexpr int kSharedBytes = 97;  ///< For a kernel that opts in.
inline constexpr int kDynamicSharedBytes = 8;
}  // namespace nvidia

/// Values of hipDeviceAttribute_t, and the layout of hipDeviceProp_tR0600.
namespace amd {
inline constexpr int kGroupThreads = 56;
inline constexpr int kUnits = 63;
inline constexpr int kSharedBytes = 74;
inline constexpr int kSubgroup = 87;

struct alignas(8) Properties {
  char before[1160];
  char architecture[256];  ///< With its features: "gfx90a:sramecc+:xnack-".
  char after[56];
};
}  // namespace amd

}  // namespace plait::runtime::cuda
