// HIP, as hiprtc compiles it with no header. What only a header would give is left to Clang.
#include "codegen/c_family/dialect.hpp"

namespace plait::codegen::c_family {
namespace {

constexpr Definition kDefinitions[] = {
    {"rough_exp", "$function float $name(float x) { return __expf(x); }"},
    {"b32", "typedef u32 b32;"},
    {"b<n>", "typedef u32 $name __attribute__((vector_size($n / 8)));"},
    {"copy_bytes", "#define copy_bytes __builtin_memcpy"},
    {"f32_from_f16",
     "$function float $name(f16 x) { return (float)__builtin_bit_cast(_Float16, x); }"},
    {"f16_from_f32",
     "$function f16 $name(float x) { return __builtin_bit_cast(f16, (_Float16)x); }"},
    {"shuffle_xor_u32", "$function u32 $name(u32 x, int mask) { return __shfl_xor(x, mask); }"},
    {"shuffle_from_u32", "$function u32 $name(u32 x, int lane) { return __shfl(x, lane); }"},
    // Older releases have no atomicMin or atomicMax of this type.
    {"atomic_min_i64_<space>", R"(
$function i64 $name(i64* at, i64 x) {
  return __hip_atomic_fetch_min(at, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
})"},
    {"atomic_max_i64_<space>", R"(
$function i64 $name(i64* at, i64 x) {
  return __hip_atomic_fetch_max(at, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
})"},

    // The matrix instructions.
    {"four_floats", "typedef float $name __attribute__((vector_size(16)));"},
    {"mfma_16x16x16_f16", R"(
$function void $name(float* c, const f16* a, const f16* b) {
  _Float16 __attribute__((vector_size(8))) x, y;
  copy_bytes(&x, a, sizeof x);
  copy_bytes(&y, b, sizeof y);
  four_floats sum = {c[0], c[1], c[2], c[3]};
  sum = __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, sum, 0, 0, 0);
  for (int i = 0; i < 4; ++i) c[i] = sum[i];
})"},
    {"mfma_16x16x16_bf16", R"(
$function void $name(float* c, const bf16* a, const bf16* b) {
  short __attribute__((vector_size(8))) x, y;
  copy_bytes(&x, a, sizeof x);
  copy_bytes(&y, b, sizeof y);
  four_floats sum = {c[0], c[1], c[2], c[3]};
  sum = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, sum, 0, 0, 0);
  for (int i = 0; i < 4; ++i) c[i] = sum[i];
})"},
    {"four_ints", "typedef int $name __attribute__((vector_size(16)));"},
    {"mfma_16x16x16_i8", R"(
$function void $name(i32* c, const i8* a, const i8* b) {
  i32 x, y;
  copy_bytes(&x, a, sizeof x);
  copy_bytes(&y, b, sizeof y);
  four_ints sum = {c[0], c[1], c[2], c[3]};
  sum = __builtin_amdgcn_mfma_i32_16x16x16i8(x, y, sum, 0, 0, 0);
  for (int i = 0; i < 4; ++i) c[i] = sum[i];
})"},
    {"mfma_16x16x32_i8", R"(
$function void $name(i32* c, const i8* a, const i8* b) {
  i64 x, y;
  copy_bytes(&x, a, sizeof x);
  copy_bytes(&y, b, sizeof y);
  four_ints sum = {c[0], c[1], c[2], c[3]};
  sum = __builtin_amdgcn_mfma_i32_16x16x32_i8(x, y, sum, 0, 0, 0);
  for (int i = 0; i < 4; ++i) c[i] = sum[i];
})"},
};

}  // namespace

const Dialect& hip() {
  static const Dialect dialect = [] {
    Dialect like_cuda = cuda();
    like_cuda.name = "HIP";
    like_cuda.extension = "hip";
    like_cuda.preamble = "#pragma clang fp contract(off)\n";
    like_cuda.options = {"-O3", "-ffp-contract=off", "-fno-strict-aliasing"};
    like_cuda.kernel = "extern \"C\" __global__ void __launch_bounds__({})";
    like_cuda.aligned = "__attribute__((aligned(16)))";
    like_cuda.definitions = {kDefinitions, cuda_and_hip_definitions(), portable_definitions()};
    return like_cuda;
  }();
  return dialect;
}

}  // namespace plait::codegen::c_family
