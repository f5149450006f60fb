// What the compiler knows of a GPU. Passes read these numbers and never ask for its name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "plait/array.hpp"
#include "target/policy.hpp"

namespace plait::target {

enum class Dialect : uint8_t { Cuda, Hip, OpenCl };

/// One coordinate of the matrix element that a lane holds in a slot of its fragment, as a sum of
/// digits, each `(lane or slot) / divisor % count * step`.
struct Digit {
  enum class Of : uint8_t { Lane, Slot };
  Of of;
  int divisor;
  int count;
  int step;

  bool operator==(const Digit&) const = default;
};
using Coordinate = std::vector<Digit>;

/// How a matrix is spread over the registers of a subgroup.
struct Fragment {
  int slots;
  Coordinate row;
  Coordinate column;
};

/// `c[m, n] += a[m, k] * b[k, n]`, by a whole subgroup at once, with `c` in f32.
struct MatrixInstruction {
  std::string name;  ///< Of the builtin that a dialect spells it with.
  DType operands;    ///< F32 stands for tf32: the instruction rounds its operands.
  int m, n, k;
  Fragment a, b, c;
};

struct Gpu {
  std::string name;         ///< As the user writes it: "cuda:sm_90".
  std::string description;  ///< "NVIDIA Hopper"
  Dialect dialect;
  std::string architecture;  ///< In the vendor's spelling; empty for an OpenCL device.

  /// The consecutive threads of a group that can exchange values; 1 if there are no shuffles.
  int subgroup = 32;
  /// What one group may use.
  int shared_bytes = 48 << 10;
  /// Multiprocessors, or compute units.
  int units = 1;
  bool has_f64 = true;
  bool has_wide_atomics = true;  ///< On 64 bits.
  bool has_async_copies = false;
  bool has_matrix_loads = false;    ///< See ir::load_matrices.
  bool has_panel_products = false;  ///< See ir::multiply_panels.
  bool has_early_start = false;     ///< See ir::await_earlier_kernel.
  std::vector<MatrixInstruction> matrices;
  Policy policy;

  /// The instruction that contractions of that type go to under the policy, if any.
  const MatrixInstruction* matrix_for(DType operands) const;
};

/// No schedule asks for more threads in a group, and every device must allow that many.
inline constexpr int kGroupThreads = 256;
/// The most that one thread moves in one access. Every buffer on a device is aligned to it.
inline constexpr int kWidestAccess = 16;

/// Every named architecture.
std::vector<Gpu> all_gpus();
/// Whether the name starts with a dialect's.
bool names_gpu(std::string_view name);
/// The description of `cuda:ARCH`, `hip:ARCH` or `opencl:ARCH`, or an InputError that lists them.
Gpu find_gpu(std::string_view name);

}  // namespace plait::target
