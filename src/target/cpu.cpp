// The named architectures, and what this machine says of itself.
#include "target/cpu.hpp"

#include <unistd.h>

#include <sstream>

#include "base/error.hpp"
#include "base/support.hpp"
#include "runtime/processor.hpp"

namespace plait::target {
namespace {

using enum DType;
using Call = ProductInstruction::Call;

// Each row of a tile takes a general register for its address, and x86-64 has only eight to spare.
// AArch64 has enough for the tallest tile of two vectors that its vector registers hold.
constexpr int kX86Rows = 8;
constexpr int kAArch64Rows = 12;

/// What every processor has. Rates and latencies, here and below, are those of an f32 multiply-add
/// on most server cores.
std::vector<ProductInstruction> ordinary_products(int rows) {
  return {{.name = "f32", .a = F32, .b = F32, .sum = F32, .most_rows = rows},
          {.name = "f32_in2",
           .a = F32,
           .b = F32,
           .sum = F32,
           .terms = 2,
           .lanes = 2,
           .most_rows = rows},
          {.name = "f32_in4",
           .a = F32,
           .b = F32,
           .sum = F32,
           .terms = 4,
           .lanes = 4,
           .most_rows = rows},
          {.name = "f64", .a = F64, .b = F64, .sum = F64, .most_rows = rows},
          {.name = "i32", .a = I32, .b = I32, .sum = I32, .most_rows = rows}};
}

std::vector<ProductInstruction> x86_products(const char* pmaddwd) {
  std::vector<ProductInstruction> products = ordinary_products(kX86Rows);
  products.push_back({.name = "i16_dot2",
                      .a = I16,
                      .b = I16,
                      .sum = I32,
                      .terms = 2,
                      .most_rows = kX86Rows,
                      .temporaries = 2,
                      .intrinsic = pmaddwd,
                      .call = Call::Products});
  return products;
}

/// It saturates, so it is only for short sums of small weights.
std::vector<ProductInstruction> with_pmaddubsw(std::vector<ProductInstruction> products,
                                               const char* intrinsic) {
  products.push_back({.name = "u8_dot2_in2",
                      .a = U8,
                      .b = I8,
                      .sum = I16,
                      .terms = 4,
                      .lanes = 2,
                      .intrinsic = intrinsic,
                      .call = Call::Products});
  return products;
}

ProductInstruction vpdpbusd(const char* intrinsic) {
  return {.name = "u8_dot4",
          .a = U8,
          .b = I8,
          .sum = I32,
          .terms = 4,
          .most_rows = kX86Rows,
          .intrinsic = intrinsic,
          .call = Call::Words};
}

ProductInstruction sdot() {
  return {.name = "i8_dot4",
          .a = I8,
          .b = I8,
          .sum = I32,
          .terms = 4,
          .most_rows = kAArch64Rows,
          .intrinsic = "llvm.aarch64.neon.sdot",
          .call = Call::Fields};
}

constexpr const char* kX86Triple = "x86_64-unknown-linux-gnu";

Cpu sse2() {
  return {.name = "cpu:x86-64",
          .description = "SSE2",
          .triple = kX86Triple,
          .processor = "x86-64",
          .vector_bytes = 16,
          .has_fma = false,
          .masked_bytes = 0,
          .products = x86_products("llvm.x86.sse2.pmadd.wd")};
}

Cpu avx2() {
  return {.name = "cpu:x86-64-v3",
          .description = "AVX2 and FMA",
          .triple = kX86Triple,
          .processor = "x86-64-v3",
          .features =
              "+sse3,+ssse3,+sse4.1,+sse4.2,+movbe,+popcnt,+lzcnt,+bmi,+bmi2,+f16c,+fma,+avx,+avx2",
          .products =
              with_pmaddubsw(x86_products("llvm.x86.avx2.pmadd.wd"), "llvm.x86.avx2.pmadd.ub.sw")};
}

Cpu avx512() {
  return {.name = "cpu:x86-64-v4",
          .description = "AVX-512",
          .triple = kX86Triple,
          .processor = "x86-64-v4",
          .features = avx2().features + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl",
          .vector_bytes = 64,
          .registers = 32,
          .masked_bytes = 1,
          .l2_bytes = 1 << 20,
          .products = with_pmaddubsw(x86_products("llvm.x86.avx512.pmaddw.d.512"),
                                     "llvm.x86.avx512.pmaddubs.w.512")};
}

Cpu neon() {
  return {.name = "cpu:aarch64",
          .description = "NEON",
          .triple = "aarch64-unknown-linux-gnu",
          .processor = "generic",
          .features = "+neon",
          .vector_bytes = 16,
          .registers = 32,
          .spare_registers = 6,
          .masked_bytes = 0,
          .l1_bytes = 64 << 10,
          .products = ordinary_products(kAArch64Rows)};
}

Cpu extended(Cpu cpu, const char* description, const char* feature, ProductInstruction product) {
  cpu.name += "+dot";
  cpu.description += fmt::format(", with {}", description);
  cpu.features += fmt::format(",+{}", feature);
  cpu.products.push_back(std::move(product));
  return cpu;
}

/// The architectures that "+dot" names.
std::vector<Cpu> with_byte_dots() {
  return {extended(avx512(), "VNNI", "avx512vnni", vpdpbusd("llvm.x86.avx512.vpdpbusd.512")),
          extended(avx2(), "VNNI", "avxvnni", vpdpbusd("llvm.x86.avx512.vpdpbusd.256")),
          extended(neon(), "dot products", "dotprod", sdot())};
}

/// Intel's cores have this instruction too, but it is slower there than f32.
Cpu zen4() {
  Cpu cpu = extended(with_byte_dots().front(), "", "avx512bf16",
                     {.name = "bf16_dot2",
                      .a = BF16,
                      .b = BF16,
                      .sum = F32,
                      .terms = 2,
                      .latency = 6,
                      .most_rows = kX86Rows,
                      .intrinsic = "llvm.x86.avx512bf16.dpbf16ps.512",
                      .call = Call::Halves});
  cpu.name = "cpu:zen4";
  cpu.description = "AVX-512, with VNNI and bf16";
  return cpu;
}

/// Two pipes that add stand beside the two that multiply. A tile of 8 x 2 vectors was measured
/// at 1.29 times the plain tile's rate. One of 6 x 3 needs 31 registers, and LLVM spills some.
Cpu zen5() {
  Cpu cpu = zen4();
  cpu.name = "cpu:zen5";
  cpu.description = "AVX-512, with VNNI, bf16 and paired products";
  cpu.l1_bytes = 48 << 10;
  cpu.prefetches_into_l1 = true;  // Measured: 5% faster in decoding, and 1% in large products.
  cpu.products.push_back({.name = "f32_paired",
                          .a = F32,
                          .b = F32,
                          .sum = F32,
                          .per_cycle = 3,
                          .is_paired = true,
                          .most_rows = kX86Rows,
                          .most_vectors = 2,
                          .temporaries = 7});
  return cpu;
}

/// Of the architectures that this machine implements, the one with the widest vectors, and then
/// with the most instructions.
Cpu host_architecture() {
  constexpr int kZen4Family = 0x19;
  std::vector<Cpu> cpus = {sse2(), avx2(), avx512(), neon()};
  append(cpus, with_byte_dots());
  if (runtime::amd_family() >= kZen4Family) cpus.push_back(zen4());
  if (runtime::amd_family() > kZen4Family) cpus.push_back(zen5());
  std::erase_if(cpus, [](const Cpu& cpu) {
    return !cpu.triple.starts_with(runtime::kMachine) ||
           !std::ranges::all_of(extensions_of(cpu), runtime::has_extension, &std::string::c_str);
  });
  return std::ranges::max(
      cpus, {}, [](const Cpu& cpu) { return std::pair(cpu.vector_bytes, cpu.products.size()); });
}

/// Some virtual machines, and most AArch64 systems, do not report their caches.
int64_t cache_bytes(int level, int64_t typical) {
  const int64_t bytes = sysconf(level);
  return bytes > 0 ? bytes : typical;
}

Cpu host() {
  Cpu cpu = host_architecture();
  cpu.name = "cpu";
  cpu.processor = "native";
  cpu.features = "";
  for (int n = 0; const char* name = runtime::extension_named(n); ++n)
    cpu.features +=
        fmt::format("{}{}{}", n > 0 ? "," : "", runtime::has_extension(name) ? '+' : '-', name);
  cpu.l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, cpu.l1_bytes);
  cpu.l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, cpu.l2_bytes);
  cpu.l3_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, cpu.l3_bytes);
  return cpu;
}

}  // namespace

std::vector<Cpu> all_cpus() { return {host(), avx2(), avx512(), neon()}; }

Cpu find_cpu(std::string_view name) {
  const std::vector<Cpu> cpus = all_cpus();
  for (const std::vector<Cpu>& some : {cpus, with_byte_dots(), {zen4(), zen5()}}) {
    if (const auto cpu = std::ranges::find(some, name, &Cpu::name); cpu != some.end()) return *cpu;
  }
  const std::string names = join(cpus, ", ", [](const Cpu& cpu) { return cpu.name; });
  constexpr std::string_view kAccelerators[] = {"cuda", "hip", "opencl", "nki"};
  if (contains(kAccelerators, name.substr(0, name.find(':')))) {
    fail<UnsupportedError>("the target {} is not a CPU; those are {}", quote(name), names);
  }
  fail<InputError>("unknown target {}; the CPUs are {}, and `plait targets` lists the rest",
                   quote(name), names);
}

std::vector<std::string> extensions_of(const Cpu& cpu) {
  std::vector<std::string> extensions;
  std::istringstream features(cpu.features);
  for (std::string feature; std::getline(features, feature, ',');) {
    if (feature.starts_with('+')) extensions.push_back(feature.substr(1));
  }
  return extensions;
}

}  // namespace plait::target
