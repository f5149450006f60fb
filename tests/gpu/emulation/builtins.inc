// What NVRTC or hiprtc provides without a header, as far as kernels need it. Put before their text.
// Each vendor has only its own names, so that using the other's is an error here too.
#include "interface.hpp"

namespace emulated {

using plait::emulation::Operand;

static const plait::emulation::Machine* machine;

template <class T>
Operand operand(const char* constraint, const T& value) {
  return {const_cast<T*>(&value), sizeof value, constraint};
}

/// What an asm statement becomes.
template <class... Operands>
void assembly(const char* instruction, Operands... operands) {
  const Operand list[] = {operands..., {}};
  machine->execute(instruction, list, sizeof...(operands));
}

template <class Result, class... Args>
Result evaluate(const char* instruction, const Args&... args) {
  Result result;
  assembly(instruction, operand(nullptr, result), operand(nullptr, args)...);
  return result;
}

/// Other threads may run just before it, so that a loop of compare-and-swap meets contention.
template <class T, class Update>
T atomically(T* at, Update update) {
  assembly("yield");
  const T held = *at;
  *at = update(held);
  return held;
}

/// Becomes whatever parameter it is passed for.
struct Argument {
  const void* address;

  template <class T>
  operator T() const {
    static_assert(sizeof(T) == 8);
    return *static_cast<const T*>(address);
  }
};

struct Axis {
  unsigned x;
};

}  // namespace emulated

// The compiler's own checks report to these.
#define REPORT(check, what)                                     \
  void report_##check(const void* place) asm("__ubsan_handle_" #check); \
  void report_##check(const void* place) {                      \
    emulated::machine->fault(what, ((const unsigned*)place)[2]); \
  }
REPORT(type_mismatch_v1, "a misaligned access")
REPORT(out_of_bounds, "a subscript outside its array")
REPORT(add_overflow, "a signed addition overflows")
REPORT(sub_overflow, "a signed subtraction overflows")
REPORT(mul_overflow, "a signed multiplication overflows")
REPORT(negate_overflow, "a negation overflows")
REPORT(divrem_overflow, "a division by 0, or one that overflows")
REPORT(shift_out_of_bounds, "a shift out of range")
REPORT(float_cast_overflow, "a conversion out of range")

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ thread_local
#define blockIdx (emulated::Axis{emulated::machine->group})
#define threadIdx (emulated::Axis{emulated::machine->thread})
#define __syncthreads() emulated::assembly("barrier %0", emulated::operand(nullptr, __LINE__))
#define __expf expf
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float{x})
#define __uint_as_float(x) __builtin_bit_cast(float, unsigned{x})
#define __double_as_longlong(x) __builtin_bit_cast(long long, double{x})
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))

using size_t = decltype(sizeof 0);

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
UNARY(fabs) UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(tanh) UNARY(erf) UNARY(sin) UNARY(cos)
UNARY(floor) UNARY(ceil) UNARY(rint) BINARY(pow) BINARY(fmod)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);

// Only overloads that the vendors document.
#define ATOMIC(name, T, result) \
  inline T name(T* at, T x) { return emulated::atomically(at, [&](T held) { return result; }); }
#define SWAP(T) \
  inline T atomicCAS(T* at, T expected, T x) { \
    return emulated::atomically(at, [&](T held) { return held == expected ? x : held; }); \
  }
#define EXTREMES(T) ATOMIC(atomicMin, T, x < held ? x : held) ATOMIC(atomicMax, T, x > held ? x : held)
ATOMIC(atomicAdd, int, (unsigned)held + x)
ATOMIC(atomicAdd, unsigned, held + x)
ATOMIC(atomicAdd, unsigned long long, held + x)
ATOMIC(atomicAdd, float, held + x)
ATOMIC(atomicAdd, double, held + x)
ATOMIC(atomicSub, int, (unsigned)held - x)
ATOMIC(atomicSub, unsigned, held - x)
EXTREMES(int)
EXTREMES(long long)
EXTREMES(unsigned)
EXTREMES(unsigned long long)
SWAP(unsigned)
SWAP(unsigned long long)

#ifdef __CUDA_ARCH__

#define __align__(bytes) __attribute__((aligned(bytes)))
#define memcpy __builtin_memcpy
SWAP(unsigned short)

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

inline size_t __cvta_generic_to_shared(const void* at) {
  return emulated::evaluate<size_t>("cvta.to.shared %0, %1", at);
}
inline unsigned __shfl_xor_sync(unsigned lanes, unsigned x, int mask) {
  if (lanes != ~0u) emulated::machine->fault("a shuffle of part of a warp", 0);
  return emulated::evaluate<unsigned>("shfl.bfly %0, %1, %2", x, mask);
}
inline unsigned __shfl_sync(unsigned lanes, unsigned x, int lane) {
  if (lanes != ~0u) emulated::machine->fault("a shuffle of part of a warp", 0);
  return emulated::evaluate<unsigned>("shfl.idx %0, %1, %2", x, lane);
}

#else

#ifdef __aarch64__
#define _Float16 __fp16
#endif
#define __HIP_MEMORY_SCOPE_AGENT 4
#define __hip_atomic_fetch_min(at, x, order, scope) atomicMin(at, x)
#define __hip_atomic_fetch_max(at, x, order, scope) atomicMax(at, x)
#define __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, ...) \
  emulated::evaluate<decltype(c)>("v_mfma_f32_16x16x16f16 %0, %1, %2, %3", a, b, c)
#define __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, ...) \
  emulated::evaluate<decltype(c)>("v_mfma_f32_16x16x16bf16_1k %0, %1, %2, %3", a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, c, ...) \
  emulated::evaluate<decltype(c)>("v_mfma_i32_16x16x16i8 %0, %1, %2, %3", a, b, c)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, c, ...) \
  emulated::evaluate<decltype(c)>("v_mfma_i32_16x16x32_i8 %0, %1, %2, %3", a, b, c)

inline unsigned __shfl_xor(unsigned x, int mask) {
  return emulated::evaluate<unsigned>("shfl.bfly %0, %1, %2", x, mask);
}
inline unsigned __shfl(unsigned x, int lane) {
  return emulated::evaluate<unsigned>("shfl.idx %0, %1, %2", x, lane);
}

#endif
