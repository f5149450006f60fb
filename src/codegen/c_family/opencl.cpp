// OpenCL C 1.2, without arithmetic on halves. An extension is asked for only by what needs it.
#include "codegen/c_family/dialect.hpp"

namespace plait::codegen::c_family {
namespace {

constexpr Definition kDefinitions[] = {
    {"i64", "typedef long i64;"},
    {"u64", "typedef unsigned long u64;"},
    {"double", "#pragma OPENCL EXTENSION cl_khr_fp64 : enable"},
    {"b32", "typedef uint b32 __attribute__((may_alias));"},
    {"b64", "typedef uint2 b64 __attribute__((may_alias));"},
    {"b128", "typedef uint4 b128 __attribute__((may_alias));"},
    {"zero_b<n>", "$function b$n $name(void) { return (b$n)(0u); }"},
    {"bits_of_f32", "$function u32 $name(float x) { return as_uint(x); }"},
    {"bits_of_f64", "$function u64 $name(double x) { return as_ulong(x); }"},
    {"<float>_from_bits", "$function $T $name($U bits) { return as_$T(bits); }"},
    {"f32_from_f16", "$function float $name(f16 x) { return vload_half(0, (const half*)&x); }"},
    {"f16_from_f32", R"(
$function f16 $name(float x) {
  f16 narrow;
  vstore_half_rte(x, 0, (half*)&narrow);
  return narrow;
})"},
    {"pack_<n>_<any>", R"(
$function b$chunk $name(const $T* from) {
  union { b$chunk whole; $T parts[$n]; } both;
  #pragma unroll
  for (int i = 0; i < $n; ++i) both.parts[i] = from[i];
  return both.whole;
})"},
    {"unpack_<n>_<any>", R"(
$function void $name($T* to, b$chunk whole) {
  union { b$chunk whole; $T parts[$n]; } both;
  both.whole = whole;
  #pragma unroll
  for (int i = 0; i < $n; ++i) to[i] = both.parts[i];
})"},

    {"SUBGROUP_SIZE", R"(
#ifdef cl_intel_required_subgroup_size
#define SUBGROUP_SIZE(n) __attribute__((intel_reqd_sub_group_size(n)))
#else
#define SUBGROUP_SIZE(n)
#endif)"},
    {"SUBGROUP", R"(
#ifdef cl_intel_subgroups
#define SUBGROUP(operation) intel_sub_group_##operation
#else
#define SUBGROUP(operation) sub_group_##operation
#endif)"},
    {"shuffle_xor_u32",
     "$function u32 $name(u32 x, u32 mask) { return SUBGROUP(shuffle_xor)(x, mask); }"},
    {"shuffle_from_u32",
     "$function u32 $name(u32 x, u32 lane) { return SUBGROUP(shuffle)(x, lane); }"},

    {"atom_cmpxchg", "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable"},
    {"atom_add", "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable"},
    {"atom_sub", "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable"},
    {"atom_min", "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable"},
    {"atom_max", "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable"},
    {"swap_<wide>_<space>",
     "$function $T $name($S$T* at, $T expected, $T x) { return atom_cmpxchg(at, expected, x); }"},
    {"swap_<int>_<space>",
     "$function $T $name($S$T* at, $T expected, $T x) { return atomic_cmpxchg(at, expected, x); }"},
    {"atomic_<op>_<wide>_<space>",
     "$function $T $name($S$T* at, $T x) { return atom_$op(at, x); }"},
    {"atomic_<op>_<int>_<space>",
     "$function $T $name($S$T* at, $T x) { return atomic_$op(at, x); }"},
};

}  // namespace

const Dialect& opencl() {
  static const Dialect dialect{
      .name = "OpenCL C",
      .extension = "cl",
      .preamble = "#pragma OPENCL FP_CONTRACT OFF\n",
      .options = {"-cl-std=CL1.2", "-cl-fp32-correctly-rounded-divide-sqrt", "-w"},
      .kernel = "__kernel __attribute__((reqd_work_group_size({}, 1, 1))) void",
      .subgroup_size = "SUBGROUP_SIZE({}) ",
      .function = "static inline",
      .qualifiers = {"__global ", "__local ", ""},
      .restrict = "restrict",
      .shared = "__local",
      .aligned = "__attribute__((aligned(16)))",
      .has_offsets = true,
      .group = "get_group_id(0)",
      .thread = "get_local_id(0)",
      .barrier = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)",
      .long_suffix = "l",
      .definitions = {kDefinitions, portable_definitions()},
  };
  return dialect;
}

}  // namespace plait::codegen::c_family
