// What the compiler knows of a processor. Passes read these numbers and never ask for its name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "plait/array.hpp"
#include "target/cpu/cycles.hpp"
#include "target/cpu/products.hpp"
#include "target/policy.hpp"

namespace plait::target {

struct Cpu {
  std::string name;         ///< As the user writes it: "cpu:x86-64-v3".
  std::string description;  ///< "AVX2 and FMA"
  std::string triple;       ///< These three are in LLVM's spelling.
  std::string processor;
  /// All that it adds to its family's baseline, and for this machine all that it lacks too.
  std::string features;

  int vector_bytes = 32;
  int registers = 16;
  /// Those that a register tile leaves for broadcast elements, which some cores load well ahead.
  int spare_registers = 1;
  int fma_latency = 4;
  int fma_ports = 2;
  bool has_fma = true;
  /// The narrowest element, in bytes, with masked loads and stores; 0 if there are none.
  int masked_bytes = 4;
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  int64_t l3_bytes = 32 << 20;      ///< For all the cores together.
  bool prefetches_into_l1 = false;  ///< Or else only as far as L2.
  std::vector<ProductInstruction> products;
  Cycles cycles = typical_cycles();
  /// The workers that schedules are balanced for. A program runs with any number.
  int threads = 1;
  Policy policy;

  int lanes(DType dtype) const { return vector_bytes / size_of(dtype); }
  bool has_masks(DType dtype) const { return masked_bytes > 0 && size_of(dtype) >= masked_bytes; }
  /// What one core can reach of the last cache. A large one is divided, among groups of cores or
  /// among virtual machines.
  int64_t shared_bytes() const { return std::min<int64_t>(l3_bytes, 32 << 20); }
};

inline constexpr int kCacheLine = 64;

/// "cpu" (this machine) and every named architecture.
std::vector<Cpu> all_cpus();
/// One of those, or a named architecture with "+dot" for its dot products of bytes. Throws an
/// InputError that lists the targets, or an UnsupportedError, if there is no such CPU.
Cpu find_cpu(std::string_view name);
/// The features that code for it needs, as runtime/processor.hpp names them.
std::vector<std::string> extensions_of(const Cpu& cpu);

}  // namespace plait::target
