// The IR's operations where C's own would trap, be undefined or mean something else. A dialect's
// table may put a faster definition before any of these.
#include "codegen/c_family/dialect.hpp"

namespace plait::codegen::c_family {
namespace {

constexpr Definition kDefinitions[] = {
    {"i8", "typedef signed char i8;"},
    {"u8", "typedef unsigned char u8;"},
    {"i16", "typedef short i16;"},
    {"u16", "typedef unsigned short u16;"},
    {"i32", "typedef int i32;"},
    {"u32", "typedef unsigned u32;"},
    {"<narrow>", "typedef $U $name;  // Its bits."},
    {"index_t", R"(
#ifdef PLAIT_WIDE
typedef i64 index_t;
#else
typedef int index_t;
#endif)"},

    // Integers.
    {"add_<int>", "$function $T $name($T a, $T b) { return ($T)(($W)a + ($W)b); }"},
    {"sub_<int>", "$function $T $name($T a, $T b) { return ($T)(($W)a - ($W)b); }"},
    {"mul_<int>", "$function $T $name($T a, $T b) { return ($T)(($W)a * ($W)b); }"},
    {"fma_<int>", "$function $T $name($T a, $T b, $T c) { return add_$t(mul_$t(a, b), c); }"},
    {"neg_<int>", "$function $T $name($T a) { return sub_$t(0, a); }"},
    {"abs_<signed>", "$function $T $name($T a) { return a < 0 ? neg_$t(a) : a; }"},
    {"abs_<int>", "$function $T $name($T a) { return a; }"},
    {"div_<signed>",
     "$function $T $name($T a, $T b) { return b == 0 || b == -1 ? mul_$t(a, b) : a / b; }"},
    {"div_<int>", "$function $T $name($T a, $T b) { return b == 0 ? 0 : a / b; }"},
    {"rem_<signed>", "$function $T $name($T a, $T b) { return b == 0 || b == -1 ? 0 : a % b; }"},
    {"rem_<int>", "$function $T $name($T a, $T b) { return b == 0 ? 0 : a % b; }"},
    {"shl_<int>",
     "$function $T $name($T a, $T n) { return ($U)n < $bits ? ($T)(($W)a << n) : 0; }"},
    {"shr_<signed>",
     "$function $T $name($T a, $T n) { return a >> (($U)n < $bits ? n : $bits - 1); }"},
    {"shr_<int>", "$function $T $name($T a, $T n) { return n < $bits ? a >> n : 0; }"},
    {"min_<int>", "$function $T $name($T a, $T b) { return a < b ? a : b; }"},
    {"max_<int>", "$function $T $name($T a, $T b) { return a > b ? a : b; }"},

    // Indices.
    {"min_index", "$function index_t $name(index_t a, index_t b) { return a < b ? a : b; }"},
    {"max_index", "$function index_t $name(index_t a, index_t b) { return a > b ? a : b; }"},
    {"floormod_<index>", R"(
$function $T $name($T a, $T b) {
  const $T rest = b == 0 || b == -1 ? 0 : a % b;
  return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
})"},
    {"floordiv_<index>", R"(
$function $T $name($T a, $T b) {
  if (b == 0 || b == -1) return ($T)mul_i64(a, b);
  return a / b - (a % b != 0 && (a ^ b) < 0);
})"},
    {"checked", R"(
$function i64 $name(i64 value, i64 extent, int check, $Si64* status) {
  if ((u64)value < (u64)extent) return value;
  if (swap_u32_global(($Su32*)status, 0, 1) == 0) {
    status[1] = check;
    status[2] = value;
    status[3] = extent;
  }
  return 0;
})"},

    // Floats.
    {"min_<float>", "$function $T $name($T a, $T b) { return a < b || a != a ? a : b; }"},
    {"max_<float>", "$function $T $name($T a, $T b) { return a > b || a != a ? a : b; }"},
    {"<int>_from_<float>", R"(
$function $T $name($V x) {
  return x != x ? 0 : x <= ($V)$lowest ? $lowest : x >= ($V)$highest ? $highest : ($T)x;
})"},
    {"f32_from_bf16", "$function float $name(bf16 x) { return f32_from_bits((u32)x << 16); }"},
    {"bf16_from_f32", "$function bf16 $name(float x) { return round_to_bf16(x); }"},
    {"round_to_bf16", R"(
$function bf16 $name(float x) {
  const u32 bits = bits_of_f32(x);
  return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
})"},
    {"bits_of_<any>", "$function $U $name($T x) { return ($U)x; }"},
    {"<any>_from_bits", "$function $T $name($U bits) { return ($T)bits; }"},

    // Shuffles. The dialect has those of u32.
    {"shuffle_xor_<wide>", R"(
$function $T $name($T x, int mask) {
  const u64 high = shuffle_xor_u32((u32)(bits_of_$t(x) >> 32), mask);
  return $t_from_bits(high << 32 | shuffle_xor_u32((u32)bits_of_$t(x), mask));
})"},
    {"shuffle_from_<wide>", R"(
$function $T $name($T x, int lane) {
  const u64 high = shuffle_from_u32((u32)(bits_of_$t(x) >> 32), lane);
  return $t_from_bits(high << 32 | shuffle_from_u32((u32)bits_of_$t(x), lane));
})"},
    {"shuffle_xor_<any>", R"(
$function $T $name($T x, int mask) {
  return $t_from_bits(shuffle_xor_u32(bits_of_$t(x), mask));
})"},
    {"shuffle_from_<any>", R"(
$function $T $name($T x, int lane) {
  return $t_from_bits(shuffle_from_u32(bits_of_$t(x), lane));
})"},

    // Atomic updates, by each target::AtomicMethod but the native one. A loop begins by guessing
    // that the element is 0, since a plain read of it would be a race.
    {"negated_sub_<float>_<space>",
     "$function $T $name($S$T* at, $T x) { return atomic_add_$t_$s(at, -x); }"},
    {"negated_sub_<int>_<space>",
     "$function $T $name($S$T* at, $T x) { return atomic_add_$t_$s(at, neg_$t(x)); }"},
    {"negated_sub_<narrow>_<space>",
     "$function $T $name($S$T* at, $T x) { return atomic_add_$t_$s(at, x ^ 0x8000); }"},
    {"swapping_<op>_<any>_<space>", R"(
$function $T $name($S$T* at, $T x) {
  for ($U guess = 0;;) {
    const $T held = $t_from_bits(guess);
    const $U found = swap_$U_$s(($S$U*)at, guess, bits_of_$t(combine_$op_$t(held, x)));
    if (found == guess) return held;
    guess = found;
  }
})"},
    {"word_swapping_<op>_<any>_<space>", R"(
$function $T $name($S$T* at, $T x) {
  const int byte = (int)((size_t)at & 3);
  const u32 mask = (u32)($U)-1 << 8 * byte;
  for (u32 guess = 0;;) {
    const $T held = $t_from_bits(guess >> 8 * byte);
    const u32 wanted = (u32)bits_of_$t(combine_$op_$t(held, x)) << 8 * byte;
    const u32 found = swap_u32_$s(($Su32*)(($Su8*)at - byte), guess, (guess & ~mask) | wanted);
    if (found == guess) return held;
    guess = found;
  }
})"},
    {"combine_<op>_<int>", "$function $T $name($T a, $T b) { return $op_$t(a, b); }"},
    {"combine_<op>_<narrow>", R"(
$function $T $name($T a, $T b) {
  return $t_from_f32(combine_$op_f32(f32_from_$t(a), f32_from_$t(b)));
})"},
    {"combine_add_<float>", "$function $T $name($T a, $T b) { return a + b; }"},
    {"combine_sub_<float>", "$function $T $name($T a, $T b) { return a - b; }"},
    {"combine_mul_<float>", "$function $T $name($T a, $T b) { return a * b; }"},
    {"combine_min_<float>", R"(
$function $T $name($T a, $T b) {
  if (a != a || b != b) return f32_from_bits(0x7fc00000u);
  return a == b ? $t_from_bits(bits_of_$t(a) | bits_of_$t(b)) : a < b ? a : b;
})"},
    {"combine_max_<float>", R"(
$function $T $name($T a, $T b) {
  if (a != a || b != b) return f32_from_bits(0x7fc00000u);
  return a == b ? $t_from_bits(bits_of_$t(a) & bits_of_$t(b)) : a > b ? a : b;
})"},
};

}  // namespace

std::span<const Definition> portable_definitions() { return kDefinitions; }

}  // namespace plait::codegen::c_family
