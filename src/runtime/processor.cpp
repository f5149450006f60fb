#include "runtime/processor.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <cstdint>
#include <cstring>

namespace plait::runtime {
namespace {

#if defined(__x86_64__)

/// The words of CPUID's answers that tell of extensions.
enum Word : uint8_t { kEcx1, kEbx7, kEcx7, kEdx7, kEax71, kEdx71, kExtendedEcx, kWords };
/// The registers that the system must save, as bits of XCR0.
enum State : uint32_t { kNone = 0, kYmm = 0x6, kZmm = 0xe6, kApx = 1 << 19 };

struct Extension {
  const char* name;
  Word word;
  int bit;
  State state = kNone;
};

constexpr Extension kExtensions[] = {
    {"sse3", kEcx1, 0},
    {"ssse3", kEcx1, 9},
    {"sse4.1", kEcx1, 19},
    {"sse4.2", kEcx1, 20},
    {"movbe", kEcx1, 22},
    {"popcnt", kEcx1, 23},
    {"fma", kEcx1, 12, kYmm},
    {"avx", kEcx1, 28, kYmm},
    {"f16c", kEcx1, 29, kYmm},
    {"bmi", kEbx7, 3},
    {"bmi2", kEbx7, 8},
    {"avx2", kEbx7, 5, kYmm},
    {"avx512f", kEbx7, 16, kZmm},
    {"avx512dq", kEbx7, 17, kZmm},
    {"avx512ifma", kEbx7, 21, kZmm},
    {"avx512cd", kEbx7, 28, kZmm},
    {"avx512bw", kEbx7, 30, kZmm},
    {"avx512vl", kEbx7, 31, kZmm},
    {"gfni", kEcx7, 8},
    {"avx512vbmi", kEcx7, 1, kZmm},
    {"avx512vbmi2", kEcx7, 6, kZmm},
    {"avx512vnni", kEcx7, 11, kZmm},
    {"avx512bitalg", kEcx7, 12, kZmm},
    {"avx512vpopcntdq", kEcx7, 14, kZmm},
    {"avx512fp16", kEdx7, 23, kZmm},
    {"avxvnni", kEax71, 4, kYmm},
    {"avx512bf16", kEax71, 5, kZmm},
    {"avxifma", kEax71, 23, kYmm},
    {"avxvnniint8", kEdx71, 4, kYmm},
    {"avxneconvert", kEdx71, 5, kYmm},
    {"avxvnniint16", kEdx71, 10, kYmm},
    {"egpr", kEdx71, 21, kApx},
    {"lzcnt", kExtendedEcx, 5},
    {"sse4a", kExtendedEcx, 6},
    {"xop", kExtendedEcx, 11, kYmm},
    {"fma4", kExtendedEcx, 16, kYmm},
    {"tbm", kExtendedEcx, 21},
};

uint32_t words[kWords];
uint32_t saved_state;
int family_of_amd;

/// Once, since each CPUID leaves a virtual machine.
[[gnu::constructor]] void ask_the_processor() {
  uint32_t unused = 0;
  uint32_t last_subleaf = 0;
  uint32_t maker = 0;
  uint32_t version = 0;
  __get_cpuid(0, &unused, &maker, &unused, &unused);
  __get_cpuid(1, &version, &unused, &words[kEcx1], &unused);
  if (maker == signature_AMD_ebx)
    family_of_amd = static_cast<int>((version >> 8 & 0xf) + (version >> 20 & 0xff));
  __get_cpuid_count(7, 0, &last_subleaf, &words[kEbx7], &words[kEcx7], &words[kEdx7]);
  if (last_subleaf > 0) __get_cpuid_count(7, 1, &words[kEax71], &unused, &unused, &words[kEdx71]);
  __get_cpuid(0x80000001, &unused, &unused, &words[kExtendedEcx], &unused);
  if ((words[kEcx1] & bit_OSXSAVE) != 0) asm("xgetbv" : "=a"(saved_state), "=d"(unused) : "c"(0));
}

bool is_present(const Extension& extension) {
  return (words[extension.word] >> extension.bit & 1) != 0 &&
         (saved_state & extension.state) == extension.state;
}

#else

struct Extension {
  const char* name;
  unsigned long word;
  unsigned long mask;
};

constexpr Extension kExtensions[] = {
    {"neon", AT_HWCAP, HWCAP_ASIMD},       {"lse", AT_HWCAP, HWCAP_ATOMICS},
    {"fullfp16", AT_HWCAP, HWCAP_ASIMDHP}, {"rdm", AT_HWCAP, HWCAP_ASIMDRDM},
    {"rcpc", AT_HWCAP, HWCAP_LRCPC},       {"sha3", AT_HWCAP, HWCAP_SHA3},
    {"dotprod", AT_HWCAP, HWCAP_ASIMDDP},  {"fp16fml", AT_HWCAP, HWCAP_ASIMDFHM},
    {"sve", AT_HWCAP, HWCAP_SVE},          {"sve2", AT_HWCAP2, HWCAP2_SVE2},
    {"i8mm", AT_HWCAP2, HWCAP2_I8MM},      {"bf16", AT_HWCAP2, HWCAP2_BF16},
};

constexpr int family_of_amd = 0;

bool is_present(const Extension& extension) {
  return (getauxval(extension.word) & extension.mask) != 0;
}

#endif

}  // namespace

const char* extension_named(int number) {
  constexpr int kCount = sizeof(kExtensions) / sizeof(Extension);
  return number < kCount ? kExtensions[number].name : nullptr;
}

int amd_family() { return family_of_amd; }

bool has_extension(const char* name) {
  for (const Extension& extension : kExtensions) {
    if (std::strcmp(extension.name, name) == 0) return is_present(extension);
  }
  return false;
}

}  // namespace plait::runtime
