// Which atomic updates each kind of machine has, and how it carries them out.
//
// All give the same results. An update is indivisible and orders no other access. Integers wrap,
// and a float is rounded to its type at each update. Min and Max take -0 to be less than +0, and
// give one particular NaN if either operand is any NaN, so that the order of updates never shows in
// them. The one exception is NVIDIA's addition of f32 in global memory, which takes subnormal
// numbers to be 0.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/atomics.hpp"
#include "plait/array.hpp"
#include "target/gpu.hpp"

namespace plait::target {

Atomics atomics_of(Dialect dialect);

enum class AtomicMethod : uint8_t {
  Unsupported,
  Native,      ///< One instruction, or one function of the dialect.
  NegatedAdd,  ///< A subtraction, as a native addition.
  Swap,        ///< A loop of compare-and-swap on the element.
  SwapOfWord,  ///< Likewise, on the aligned 32 bits that hold the element.
};

/// The operations are "add", "sub", "mul", "min" and "max".
AtomicMethod atomic_method(Atomics implementation, std::string_view operation, DType dtype);
/// Likewise, but instead of Unsupported it throws an UnsupportedError that names all three.
AtomicMethod require_atomic(Atomics implementation, std::string_view operation, DType dtype);

}  // namespace plait::target
