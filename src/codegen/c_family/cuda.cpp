// CUDA, as NVRTC compiles it with no header. What only a header would give is written in PTX.
#include "codegen/c_family/dialect.hpp"

namespace plait::codegen::c_family {
namespace {

constexpr Definition kAlsoInHip[] = {
    {"i64", "typedef long long i64;"},
    {"u64", "typedef unsigned long long u64;"},
    {"bits_of_f32", "$function u32 $name(float x) { return __float_as_uint(x); }"},
    {"bits_of_f64", "$function u64 $name(double x) { return __double_as_longlong(x); }"},
    {"f32_from_bits", "$function float $name(u32 bits) { return __uint_as_float(bits); }"},
    {"f64_from_bits", "$function double $name(u64 bits) { return __longlong_as_double(bits); }"},

    {"zero_b<n>", "$function b$n $name() { return b$n{}; }"},
    // Copying bytes, rather than elements, lets two narrow ones stay in one register.
    {"pack_<n>_<any>", R"(
$function b$chunk $name(const $T* from) {
  b$chunk whole;
  copy_bytes(&whole, from, sizeof whole);
  return whole;
})"},
    {"unpack_<n>_<any>",
     "$function void $name($T* to, b$chunk whole) { copy_bytes(to, &whole, sizeof whole); }"},

    {"swap_<int>_<space>",
     "$function $T $name($T* at, $T expected, $T x) { return atomicCAS(at, expected, x); }"},
    {"atomic_add_i64_<space>",
     "$function i64 $name(i64* at, i64 x) { return atomicAdd((u64*)at, (u64)x); }"},
    {"atomic_add_<any>_<space>", "$function $T $name($T* at, $T x) { return atomicAdd(at, x); }"},
    {"atomic_sub_<int>_<space>", "$function $T $name($T* at, $T x) { return atomicSub(at, x); }"},
    {"atomic_min_<int>_<space>", "$function $T $name($T* at, $T x) { return atomicMin(at, x); }"},
    {"atomic_max_<int>_<space>", "$function $T $name($T* at, $T x) { return atomicMax(at, x); }"},
};

constexpr Definition kDefinitions[] = {
    {"b32", "typedef u32 b32;"},
    {"b64", "typedef uint2 b64;"},
    {"b128", "typedef uint4 b128;"},
    {"copy_bytes", "#define copy_bytes memcpy"},
    {"dynamic_shared", "extern __shared__ __align__(1024) u8 dynamic_shared[];"},
    {"shared_address",
     "$function u32 $name(const void* at) { return (u32)__cvta_generic_to_shared(at); }"},

    {"min_f32", R"(
$function float $name(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float least;
  asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
  return least;
#else
  return a < b || a != a ? a : b;
#endif
})"},
    {"max_f32", R"(
$function float $name(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float most;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(most) : "f"(a), "f"(b));
  return most;
#else
  return a > b || a != a ? a : b;
#endif
})"},
    {"f32_from_f16", R"(
$function float $name(f16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x));
  return wide;
})"},
    {"f16_from_f32", R"(
$function f16 $name(float x) {
  f16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
})"},
    {"bf16_from_f32", R"(
$function bf16 $name(float x) {
#if __CUDA_ARCH__ >= 800
  bf16 narrow;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow) : "f"(x));
  return narrow;
#else
  return round_to_bf16(x);
#endif
})"},
    {"rough_exp", R"(
$function float $name(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
  return power;
})"},
    {"tf32_from_f32", R"(
$function u32 $name(float x) {
  u32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return bits;
})"},

    {"shuffle_xor_u32",
     "$function u32 $name(u32 x, int mask) { return __shfl_xor_sync(0xffffffffu, x, mask); }"},
    {"shuffle_from_u32",
     "$function u32 $name(u32 x, int lane) { return __shfl_sync(0xffffffffu, x, lane); }"},
    {"atomic_add_f16_<space>", R"(
$function f16 $name(f16* at, f16 x) {
  f16 held;
  asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(held) : "l"(at), "h"(x) : "memory");
  return held;
})"},

    // Only a copy of 16 bytes may pass by the first level of cache.
    {"copy_16_bytes_async", R"(
$function void $name(void* to, const void* from, bool guard) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               : : "r"(shared_address(to)), "l"(from), "r"(guard ? 16 : 0) : "memory");
})"},
    {"copy_<n>_bytes_async", R"(
$function void $name(void* to, const void* from, bool guard) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], $n, %2;"
               : : "r"(shared_address(to)), "l"(from), "r"(guard ? $n : 0) : "memory");
})"},
    {"commit_copies",
     R"($function void $name() { asm volatile("cp.async.commit_group;" : : : "memory"); })"},
    {"await_all_but_<n>_batches",
     R"($function void $name() { asm volatile("cp.async.wait_group $n;" : : : "memory"); })"},

    {"load_matrices", R"(
$function void $name(void* to, const void* row) {
  u32 r[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row)) : "memory");
  memcpy(to, r, sizeof r);
})"},
    {"load_matrices_transposed", R"(
$function void $name(void* to, const void* row) {
  u32 r[4];
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
               : "r"(shared_address(row)) : "memory");
  memcpy(to, r, sizeof r);
})"},

    // The matrix instructions.
    {"mma_m16n8k16_<narrow>", R"(
$function void $name(float* c, const $T* a, const $T* b) {
  u32 x[4], y[2];
  memcpy(x, a, sizeof x);
  memcpy(y, b, sizeof y);
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.$t.$t.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
})"},
    {"mma_m16n8k8_f16", R"(
$function void $name(float* c, const f16* a, const f16* b) {
  u32 x[2], y;
  memcpy(x, a, sizeof x);
  memcpy(&y, b, sizeof y);
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
               "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(x[0]), "r"(x[1]), "r"(y));
})"},
    {"mma_m16n8k32_i8", R"(
$function void $name(i32* c, const i8* a, const i8* b) {
  u32 x[4], y[2];
  memcpy(x, a, sizeof x);
  memcpy(y, b, sizeof y);
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
               : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
})"},
    {"mma_m16n8k8_tf32", R"(
$function void $name(float* c, const float* a, const float* b) {
  asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
               : "r"(tf32_from_f32(a[0])), "r"(tf32_from_f32(a[1])), "r"(tf32_from_f32(a[2])),
                 "r"(tf32_from_f32(a[3])), "r"(tf32_from_f32(b[0])), "r"(tf32_from_f32(b[1])));
})"},
};

}  // namespace

std::span<const Definition> cuda_and_hip_definitions() { return kAlsoInHip; }

const Dialect& cuda() {
  static const Dialect dialect{
      .name = "CUDA",
      .extension = "cu",
      .options = {"--fmad=false"},
      // Given launch bounds, ptxas spills to fit one more group. Without them it does not, and 256
      // threads can launch however many registers each takes.
      .kernel = "// For groups of {} threads.\nextern \"C\" __global__ void",
      .function = "static __device__ __forceinline__",
      .restrict = "__restrict__",
      .shared = "__shared__",
      .aligned = "__align__(16)",
      .group = "blockIdx.x",
      .thread = "threadIdx.x",
      .barrier = "__syncthreads()",
      .long_suffix = "ll",
      .float_suffix = "f",
      .definitions = {kDefinitions, hopper_definitions(), kAlsoInHip, portable_definitions()},
  };
  return dialect;
}

}  // namespace plait::codegen::c_family
