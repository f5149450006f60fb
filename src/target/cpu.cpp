// The named architectures, and what this machine says of itself.
#include "target/cpu.hpp"

#include <sys/auxv.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::target {
namespace {

constexpr const char* kX86Triple = "x86_64-unknown-linux-gnu";

Cpu sse2() {
  return {.name = "cpu:x86-64",
          .description = "SSE2",
          .triple = kX86Triple,
          .processor = "x86-64",
          .vector_bytes = 16,
          .has_fma = false,
          .masked_bytes = 0};
}

Cpu avx2() {
  return {.name = "cpu:x86-64-v3",
          .description = "AVX2 and FMA",
          .triple = kX86Triple,
          .processor = "x86-64-v3"};
}

Cpu avx512() {
  return {.name = "cpu:x86-64-v4",
          .description = "AVX-512",
          .triple = kX86Triple,
          .processor = "x86-64-v4",
          .vector_bytes = 64,
          .registers = 32,
          .masked_bytes = 1,
          .l2_bytes = 1 << 20};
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
          .dot = Dot::None,
          .masked_bytes = 0,
          .l1_bytes = 64 << 10};
}

bool has_byte_dots(const Cpu& cpu) {
  return cpu.dot == Dot::MixedBytes || cpu.dot == Dot::SignedBytes;
}

Cpu with_byte_dots(Cpu cpu) {
  const bool is_x86 = cpu.triple == kX86Triple;
  cpu.name += "+dot";
  cpu.description += is_x86 ? ", with VNNI" : ", with dot products";
  cpu.features += !is_x86 ? ",+dotprod" : cpu.vector_bytes == 64 ? "+avx512vnni" : "+avxvnni";
  cpu.dot = is_x86 ? Dot::MixedBytes : Dot::SignedBytes;
  return cpu;
}

/// Whether this machine has dot products of bytes for the vectors of `cpu`, which it implements.
bool host_has_byte_dots([[maybe_unused]] const Cpu& cpu) {
#if defined(__x86_64__)
  if (cpu.vector_bytes == 64) return __builtin_cpu_supports("avx512vnni");
  unsigned a = 0, b = 0, c = 0, d = 0;
  return cpu.vector_bytes == 32 && __get_cpuid_count(7, 1, &a, &b, &c, &d) != 0 &&
         (a & bit_AVXVNNI) != 0;
#else
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
}

/// The most capable architecture that this machine implements.
Cpu host_architecture() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return sse2();
  }
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? avx512() : avx2();
#elif defined(__aarch64__)
  return neon();
#else
#error "plait runs on x86-64 and AArch64"
#endif
}

/// Some virtual machines, and most AArch64 systems, do not report their caches.
int64_t cache_bytes(int level, int64_t typical) {
  const int64_t bytes = sysconf(level);
  return bytes > 0 ? bytes : typical;
}

Cpu host() {
  Cpu cpu = host_architecture();
  if (host_has_byte_dots(cpu)) cpu = with_byte_dots(cpu);
  cpu.name = "cpu";
  cpu.processor = "native";
  cpu.features = "";
  cpu.l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, cpu.l1_bytes);
  cpu.l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, cpu.l2_bytes);
  cpu.l3_bytes = cache_bytes(_SC_LEVEL3_CACHE_SIZE, cpu.l3_bytes);
  return cpu;
}

}  // namespace

std::vector<Cpu> all_cpus() { return {host(), avx2(), avx512(), neon()}; }

Cpu find_cpu(std::string_view name) {
  const std::vector<Cpu> cpus = all_cpus();
  for (const Cpu& cpu : cpus) {
    if (cpu.name == name) return cpu;
    if (cpu.processor != "native" && cpu.name + "+dot" == name) return with_byte_dots(cpu);
  }
  const std::string names = join(cpus, ", ", [](const Cpu& cpu) { return cpu.name; });
  constexpr std::string_view kAccelerators[] = {"cuda", "hip", "opencl", "nki"};
  if (contains(kAccelerators, name.substr(0, name.find(':')))) {
    fail<UnsupportedError>("the target {} is not a CPU; those are {}", quote(name), names);
  }
  fail<InputError>("unknown target {}; the CPUs are {}, and `plait targets` lists the rest",
                   quote(name), names);
}

std::string why_cannot_run(const Cpu& cpu) {
  if (cpu.processor == "native") return "";
  const Cpu here = host_architecture();
  if (cpu.triple != here.triple) {
    return fmt::format("this machine is {}", here.triple.substr(0, here.triple.find('-')));
  }
  // Within a family, each architecture includes those with narrower vectors.
  if (cpu.vector_bytes > here.vector_bytes || (has_byte_dots(cpu) && !host_has_byte_dots(cpu))) {
    return fmt::format("this processor lacks {}", cpu.description);
  }
  return "";
}

}  // namespace plait::target
