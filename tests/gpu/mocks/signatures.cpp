// Holds runtime/cuda_api.hpp, which both plait and the mocks are built from, against the vendors'
// own headers wherever those are installed. There is nothing to run.
#include <cstddef>
#include <type_traits>

#include "runtime/cuda_api.hpp"

namespace {

namespace api = plait::runtime::cuda;
using api::EarlyEdge;
using api::KernelNode;
using api::Result;

/// Whether a value is passed alike, and if it is the address of something, that too.
template <class A, class B>
constexpr bool alike() {
  if constexpr (std::is_pointer_v<A> && std::is_pointer_v<B>) {
    using To = std::remove_cv_t<std::remove_pointer_t<A>>;
    if constexpr (std::is_void_v<To>) {
      return true;
    } else {
      return alike<To, std::remove_cv_t<std::remove_pointer_t<B>>>();
    }
  } else {
    // NOLINTNEXTLINE(misc-redundant-expression): it is, where the types are the same.
    return sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B>;
  }
}

template <class Ours, class Theirs>
constexpr bool kMatches = false;
template <class R, class... Ours, class... Theirs>
  requires(sizeof...(Ours) == sizeof...(Theirs))
constexpr bool kMatches<Result(Ours...), R (*)(Theirs...)> =
    // NOLINTNEXTLINE(misc-redundant-expression): two parameters may have one type.
    alike<Result, R>() && (alike<Ours, Theirs>() && ...);

}  // namespace

#define PLAIT_CHECK(name, symbol, ...) \
  static_assert(kMatches<Result(__VA_ARGS__), decltype(&(symbol))>);
#define PLAIT_CHECK_NVIDIA(name, nvidia, amd, ...) PLAIT_CHECK(name, nvidia, __VA_ARGS__)
#define PLAIT_CHECK_AMD(name, nvidia, amd, ...) PLAIT_CHECK(name, amd, __VA_ARGS__)

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>
#if CUDA_VERSION >= 12000

PLAIT_DRIVER_FUNCTIONS(PLAIT_CHECK_NVIDIA)
PLAIT_COMPILER_FUNCTIONS(PLAIT_CHECK_NVIDIA)
PLAIT_NVIDIA_FUNCTIONS(PLAIT_CHECK)
PLAIT_NVRTC_FUNCTIONS(PLAIT_CHECK)

static_assert(api::kSuccess == CUDA_SUCCESS && api::kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY);
static_assert(api::kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(CU_STREAM_DEFAULT == 0 && CU_EVENT_DEFAULT == 0);
static_assert(api::nvidia::kGroupThreads == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
static_assert(api::nvidia::kSubgroup == CU_DEVICE_ATTRIBUTE_WARP_SIZE);
static_assert(api::nvidia::kUnits == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(api::nvidia::kMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(api::nvidia::kMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(api::nvidia::kSharedBytes == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
static_assert(api::nvidia::kDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);

using Node = CUDA_KERNEL_NODE_PARAMS_v2;
static_assert(offsetof(KernelNode, grid) == offsetof(Node, gridDimX));
static_assert(offsetof(KernelNode, block) == offsetof(Node, blockDimX));
static_assert(offsetof(KernelNode, shared_bytes) == offsetof(Node, sharedMemBytes));
static_assert(offsetof(KernelNode, params) == offsetof(Node, kernelParams));

#endif
#if CUDA_VERSION >= 12030

PLAIT_NEWER_NVIDIA_FUNCTIONS(PLAIT_CHECK)
static_assert(EarlyEdge().from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC &&
              EarlyEdge().type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);

#endif
#endif

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#if HIP_VERSION_MAJOR >= 6

PLAIT_DRIVER_FUNCTIONS(PLAIT_CHECK_AMD)
PLAIT_AMD_FUNCTIONS(PLAIT_CHECK)

static_assert(api::kSuccess == hipSuccess && api::kOutOfMemory == hipErrorOutOfMemory);
static_assert(api::kRelaxedCapture == hipStreamCaptureModeRelaxed);
static_assert(hipStreamDefault == 0 && hipEventDefault == 0);
static_assert(api::amd::kGroupThreads == hipDeviceAttributeMaxThreadsPerBlock);
static_assert(api::amd::kUnits == hipDeviceAttributeMultiprocessorCount);
static_assert(api::amd::kSharedBytes == hipDeviceAttributeMaxSharedMemoryPerBlock);
static_assert(api::amd::kSubgroup == hipDeviceAttributeWarpSize);
static_assert(sizeof(api::amd::Properties) == sizeof(hipDeviceProp_tR0600));
static_assert(offsetof(api::amd::Properties, architecture) ==
              offsetof(hipDeviceProp_tR0600, gcnArchName));

#if __has_include(<hip/hiprtc.h>)
#include <hip/hiprtc.h>
PLAIT_COMPILER_FUNCTIONS(PLAIT_CHECK_AMD)
#endif
#endif
#endif
