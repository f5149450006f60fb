// Which rows are short enough to be permuted in registers, where a load would gather from them.
#pragma once

#include "target/cpu.hpp"

namespace plait::target {

/// The elements that one instruction chooses among: two vectors with AVX-512, and one with AVX2.
inline int permuted_at_once(const Cpu& cpu) { return cpu.vector_bytes == 64 ? 32 : 8; }

/// Each further permutation costs a load and a blend too. On a Zen 5, a gather costs 10 of them.
inline bool is_permuted(const Cpu& cpu, DType dtype, int64_t length) {
  constexpr int kMostPermutations = 8;
  return cpu.triple.starts_with("x86") && cpu.vector_bytes >= 32 && size_of(dtype) == 4 &&
         length > 1 && length <= int64_t{kMostPermutations} * permuted_at_once(cpu);
}

}  // namespace plait::target
