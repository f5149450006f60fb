// What CUDA has from sm_90 on: kernels that overlap, and `wgmma`. That one needs sm_90a, so for any
// other architecture the same products are made of `mma`.
#include <deque>
#include <string>

#include <fmt/format.h>

#include "codegen/c_family/dialect.hpp"

namespace plait::codegen::c_family {
namespace {

constexpr Definition kFixed[] = {
    {"await_earlier_kernel", R"(
$function void $name() {
  asm volatile("griddepcontrol.wait;" : : : "memory");
  asm volatile("griddepcontrol.launch_dependents;" : : : "memory");
})"},
    {"prefetch_bytes", R"(
$function void $name(const void* from, u32 bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(from), "r"(bytes));
})"},
    {"publish_panels",
     R"($function void $name() { asm volatile("fence.proxy.async.shared::cta;" : : : "memory"); })"},
    // The empty statements keep the compiler from reading the sums before the wait.
    {"await_panels_<n>", R"(
$function void $name(float* c) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  asm volatile("wgmma.wait_group.sync.aligned 0;" : : : "memory");
#pragma unroll
  for (int i = 0; i < $n; ++i) asm volatile("" : "+f"(c[i]) : : "memory");
#endif
})"},
    // "Matrix Descriptor" in the PTX manual: the address, the strides between blocks and between
    // eights of lines, all in units of 16 bytes, and the swizzle of 128 bytes.
    {"describe_panel", R"(
$function u64 $name(const void* panel) {
  return (shared_address(panel) >> 4 & 0x3fff) | 512ull << 16 | 64ull << 32 | 1ull << 62;
})"},
    {"load_from_panel", R"(
$function void $name(void* to, const u16* panel, bool is_across, int side, int depth) {
  const int line = threadIdx.x % 8;
  if (is_across) {
    load_matrices_transposed(to, &panel[(side / 64 * 64 + depth + line) * 64 + (side / 8 % 8 ^ line) * 8]);
  } else {
    load_matrices(to, &panel[(side + line) * 64 + (depth / 8 ^ line) * 8]);
  }
})"},
};

constexpr std::string_view kProduct = R"(
$function void $name(float* c, const $T* a, const $T* b) {{
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  const u64 left = describe_panel(a), right = describe_panel(b);
  asm volatile("wgmma.fence.sync.aligned;" : : : "memory");
#pragma unroll
  for (int k = 0; k < 4; ++k)
    asm volatile("wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.$t.$t "
                 "{{{numbers}}}, %{count}, %{after}, 1, 1, 1, {a_across:d}, {b_across:d};"
                 : {sums}
                 : "l"(left + {a_step} * k), "l"(right + {b_step} * k) : "memory");
  asm volatile("wgmma.commit_group.sync.aligned;" : : : "memory");
  asm volatile("wgmma.wait_group.sync.aligned 1;" : : : "memory");
#else
  const int low = threadIdx.x / 8 % 2 * 8, high = threadIdx.x / 16 % 2 * 8;
  for (int k = 0; k < 64; k += 16) {{
    __align__(16) $T x[8], y[8];
    load_from_panel(x, a, {a_across}, threadIdx.x / 32 % 4 * 16 + low, k + high);
#pragma unroll
    for (int j = 0; j < {columns}; j += 16) {{
      load_from_panel(y, b, {b_across}, j + high, k + low);
      mma_m16n8k16_$t(&c[j / 2], x, y);
      mma_m16n8k16_$t(&c[j / 2 + 4], x, &y[4]);
    }}
  }}
#endif
}})";

/// A list with an entry for each sum, eight to a line.
std::string for_each_sum(int count, std::string_view entry, std::string_view line_break) {
  std::string list;
  for (int n = 0; n < count; ++n) {
    if (n > 0) list += n % 8 == 0 ? line_break : ", ";
    list += fmt::format(fmt::runtime(entry), n);
  }
  return list;
}

/// An asm statement must name each of its registers, so every width has a text of its own.
std::string product_text(int columns, bool a_across, bool b_across) {
  const int count = columns / 2;
  // A step of 16 in the depth is so many lines, or so many elements of one.
  const auto step = [](bool is_across) { return is_across ? 128 : 2; };
  return fmt::format(
      kProduct, fmt::arg("columns", columns), fmt::arg("count", count),
      fmt::arg("after", count + 1),
      fmt::arg("numbers", for_each_sum(count, "%{}", ", \"\n                 \"")),
      fmt::arg("sums", for_each_sum(count, "\"+f\"(c[{}])", ",\n                   ")),
      fmt::arg("a_across", a_across), fmt::arg("b_across", b_across),
      fmt::arg("a_step", step(a_across)), fmt::arg("b_step", step(b_across)));
}

}  // namespace

std::span<const Definition> hopper_definitions() {
  static std::deque<std::string> texts;
  static const std::vector<Definition> definitions = [] {
    std::vector<Definition> all(std::begin(kFixed), std::end(kFixed));
    const auto way = [](bool is_across) { return is_across ? "across" : "along"; };
    for (const int columns : {64, 128, 256}) {
      for (const bool a : {false, true}) {
        for (const bool b : {false, true}) {
          all.push_back({texts.emplace_back(fmt::format("multiply_panels_{}_{}_{}_<narrow>",
                                                        columns, way(a), way(b))),
                         texts.emplace_back(product_text(columns, a, b))});
        }
      }
    }
    return all;
  }();
  return definitions;
}

}  // namespace plait::codegen::c_family
