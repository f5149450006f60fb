#include "target/atomics.hpp"

#include <array>
#include <vector>

#include "base/error.hpp"
#include "base/support.hpp"

namespace plait::target {
namespace {

using enum DType;
using Types = std::vector<DType>;

struct Description {
  /// The types with a native operation. Where there is one for floats' min and max, it drops NaN.
  Types add, sub, min_and_max;
  /// Of the narrowest compare-and-swap.
  int swap_bytes;
};

const Description& description_of(Atomics implementation) {
  static const Types integers{I8, I16, I32, I64, U8, U16, U32, U64};
  static const Types words{I32, I64, U32, U64};
  static const Types words_and_floats{I32, I64, U32, U64, F32, F64};
  static const Types with_f16{I32, I64, U32, U64, F16, F32, F64};
  static const std::array<Description, 4> table{{
      // CPUs. Where one lacks any of these, as x86 does min and max, LLVM supplies the loop.
      {integers, {}, integers, 1},
      // CUDA, from sm_70 on. Adding bf16 takes sm_90.
      {with_f16, {I32, U32}, words, 2},
      // HIP. Where a GPU cannot add floats, or only unsafely, the compiler supplies the loop.
      {words_and_floats, {I32, U32}, words, 4},
      // OpenCL, with cl_khr_int64_base_atomics and cl_khr_int64_extended_atomics.
      {words, words, words, 4},
  }};
  return table[static_cast<size_t>(implementation)];
}

}  // namespace

Atomics atomics_of(Dialect dialect) {
  if (dialect == Dialect::OpenCl) return Atomics::OpenCl;
  return dialect == Dialect::Cuda ? Atomics::Cuda : Atomics::Hip;
}

AtomicMethod atomic_method(Atomics implementation, std::string_view operation, DType dtype) {
  constexpr std::array kTypes{I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64};
  constexpr std::array<std::string_view, 5> kOperations{"add", "sub", "mul", "min", "max"};
  if (!contains(kTypes, dtype) || !contains(kOperations, operation))
    return AtomicMethod::Unsupported;

  const Description& has = description_of(implementation);
  const Types& native = operation == "add"   ? has.add
                        : operation == "sub" ? has.sub
                                             : has.min_and_max;
  if (operation != "mul" && contains(native, dtype)) return AtomicMethod::Native;
  if (operation == "sub" && contains(has.add, dtype)) return AtomicMethod::NegatedAdd;
  return size_of(dtype) >= has.swap_bytes ? AtomicMethod::Swap : AtomicMethod::SwapOfWord;
}

AtomicMethod require_atomic(Atomics implementation, std::string_view operation, DType dtype) {
  const AtomicMethod method = atomic_method(implementation, operation, dtype);
  if (method != AtomicMethod::Unsupported) return method;
  fail<UnsupportedError>(
      "{} has no atomic {} of {}; it has add, sub, mul, min and max, of integers of 8 to 64 bits "
      "and floats of 16 to 64",
      plait::name_of(implementation), operation, plait::name_of(dtype));
}

}  // namespace plait::target
