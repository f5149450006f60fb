// A dialect of C, as data: a few spellings, and the definitions that its kernels may need.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "ir/pointers.hpp"

namespace plait::codegen::c_family {

using ir::Space;
inline constexpr std::array<std::string_view, 3> kSpaceNames{"global", "shared", "stack"};

/// Defines a family of identifiers. Text that mentions one of them gets its definition put in the
/// prelude, and so does a definition that mentions another.
///
/// A pattern has holes, and the text has variables for what filled them:
/// - `<any>`, `<float>`, `<int>`, `<signed>`, `<narrow>`, `<wide>` (64 bits) and `<index>` match
///   the name of such a type. `$t` is that name (f32), `$T` its spelling (float), `$U` the unsigned
///   type of its width, `$W` that or else u32, whichever is wider; then `$bits`, `$lowest` and
///   `$highest`. A second type is spelt `$V`.
/// - `<n>` matches a number, `$n`. That many elements have `$chunk` bits.
/// - `<space>` matches the name of a Space, `$s`, whose qualifier is `$S`; otherwise Global's.
/// - `<op>` matches the name of an atomic operation, `$op`.
/// - `$name` is the whole identifier, and `$function` begins the definition of a function.
struct Definition {
  std::string_view pattern;
  std::string_view text;
};

struct Dialect {
  std::string_view name;
  std::string_view extension;
  /// What every file has before its definitions.
  std::string_view preamble;
  std::vector<std::string_view> options;
  /// Precedes a kernel's name. It is given the number of threads.
  std::string_view kernel;
  /// Precedes that, if the kernel has shuffles. It is given the size of a subgroup.
  std::string_view subgroup_size;
  std::string_view function;
  /// Of a pointer into each Space, with a space after it.
  std::array<std::string_view, 3> qualifiers;
  std::string_view restrict;
  /// Declares an array in shared memory, and aligns an array to 16 bytes. Dynamic shared memory is
  /// the definition `dynamic_shared`.
  std::string_view shared;
  std::string_view aligned;
  /// Whether a pointer comes as a buffer and a number of bytes into it.
  bool has_offsets = false;
  std::string_view group;
  std::string_view thread;
  std::string_view barrier;
  /// Of a 64-bit literal, and of a function of the math library on f32.
  std::string_view long_suffix;
  std::string_view float_suffix;
  /// The first that matches is taken.
  std::vector<std::span<const Definition>> definitions;
};

const Dialect& cuda();
const Dialect& hip();
const Dialect& opencl();

/// In plain C.
std::span<const Definition> portable_definitions();
/// What HIP has taken over from CUDA.
std::span<const Definition> cuda_and_hip_definitions();
/// What CUDA has from sm_90 on.
std::span<const Definition> hopper_definitions();

}  // namespace plait::codegen::c_family
