// The kinds of machine, as far as their atomic updates differ. `target/atomics.hpp` says how.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace plait {

enum class Atomics : uint8_t { Cpu, Cuda, Hip, OpenCl };
inline constexpr std::array kAllAtomics{Atomics::Cpu, Atomics::Cuda, Atomics::Hip, Atomics::OpenCl};

constexpr std::string_view name_of(Atomics implementation) {
  constexpr std::array kNames{"cpu", "cuda", "hip", "opencl"};
  return kNames[static_cast<int>(implementation)];
}

}  // namespace plait
