// What the compiler knows of a GPU. Passes read these numbers and never ask for its name.
//
// The code serves three vendors, and has OpenCL's terms: a unit is CUDA's SM, a group its block of
// threads, and a subgroup its warp.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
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

/// `c[m, n] += a[m, k] * b[k, n]`, by a whole subgroup at once, with `c` in f32 or i32.
struct MatrixInstruction {
  std::string name;  ///< Of the builtin that a dialect spells it with.
  DType operands;    ///< F32 stands for tf32: the instruction rounds its operands.
  int m, n, k;
  Fragment a, b, c;
};

/// What one group multiplies at a time.
struct TileShape {
  int rows;
  int columns;
  /// In terms of the sum; or for an instruction, in multiples of its `k`.
  int depth;
  /// How threads share out the columns, rows and depth; or for an instruction, how subgroups do.
  std::array<int, 3> grid;
  /// The steps of the operands that shared memory holds, if they arrive asynchronously.
  int buffers = 2;
};

/// What fusion and schedules choose from, and where they change over. Every figure is only
/// reasoned, as its comment says: none has been timed against another value on a GPU.
struct Tuning {
  // Fusion.
  /// Bounds a kernel's registers, and the time to compile it.
  int most_stages = 24;
  /// The tensors that one kernel reads and writes. With its sizes, they must fit its parameters.
  int most_tensors = 128;
  /// The products in one launch. Each has code of its own.
  int most_siblings = 4;
  /// Rows that take several passes cannot be split among groups, so a few longer ones stay apart.
  int longest_lone_row = 64 << 10;

  // Products. Each menu has its largest tile first, and the first that fills the device is taken.
  /// For fused multiply-adds. The largest has 8 x 8 sums in each thread. The smallest is for few
  /// results, so its threads share the depth too.
  std::vector<TileShape> fma_tiles{{.rows = 128, .columns = 128, .depth = 16, .grid = {16, 16, 1}},
                                   {.rows = 64, .columns = 64, .depth = 16, .grid = {16, 16, 1}},
                                   {.rows = 32, .columns = 32, .depth = 32, .grid = {8, 8, 4}}};
  /// Replaces one of those whose wide elements do not fit.
  TileShape leanest_fma_tile{.rows = 32, .columns = 32, .depth = 16, .grid = {16, 16, 1}};
  /// With more sums, registers have room for only half a step of the next operands.
  int most_sums_at_full_depth = 64 * 128;
  /// A tile's sums: 64 registers in each of 256 threads.
  int most_sum_bytes = 64 << 10;
  /// For `matrices`; and for `wgmma`, which 16-bit operands take if the device has it.
  std::vector<TileShape> matrix_tiles;
  std::vector<TileShape> wgmma_tiles;
  /// With this few rows, the other operand is hardly reused, and the product is a plain reduction.
  int most_plain_rows = 2;
  /// A sum of fewer steps saves less by being split among groups than the merging launch costs.
  int fewest_steps_to_split = 16;
  /// Tiles go down bands of this many rows, so that those which run together share operands in L2.
  int band_rows = 8;

  // Attention.
  /// The queries, and the keys, of a tile.
  int largest_attention_tile = 64;
  /// Heads leave room for a useful tile if each of their elements has this much shared memory.
  int attention_bytes_per_element = 128;
  /// With longer queries and values together, a thread's sums would not fit in its registers.
  int largest_heads = 768;
  /// Fewer keys do not pay for the partial results of a group.
  int fewest_keys_per_group = 128;
  /// With fewer, skipping what a mask hides saves less than the launch that tests the values costs.
  int fewest_keys_to_skip = 512;

  // Maps, reductions and scans.
  /// Below this many elements, the device has a thread for each, and wide accesses would idle some.
  int fewest_for_wide_accesses = 4096;
  /// One thread can take a row this short, wherever its elements are.
  int short_row = 16;
  /// Folds up to this long are unrolled, so that a window's subscripts are constants.
  int longest_unrolled = 32;
  /// The threads of a group that takes several rows.
  int row_threads = 128;
  /// The runs of results that go side by side in a group, whose other threads share their folds.
  int most_runs_abreast = 16;
  /// The elements of a row that one thread may keep in registers between passes.
  int most_held = 32;
  /// What a unit must be running to keep enough loads in flight.
  int resident_groups = 4;
  /// With this many lines of a scan side by side, a thread for each reads whole transactions.
  int fewest_lines_abreast = 16;
  /// One thread scans a line this short.
  int short_line = 32;
  /// Fewer blocks of a line, or fewer tuples for each thread of one, do not pay for a second pass.
  int fewest_scan_blocks = 4;
  int fewest_scan_tuples = 16;

  // Scatters.
  /// Searching this many updates takes less than the further launches of a sort.
  int most_searched_updates = 64;
  /// A group's own copy of the base leaves room on its unit for the other resident groups.
  int most_copy_bytes = 16 << 10;
  /// The updates to an element of such a copy that pay for clearing and merging it.
  int updates_per_copy = 4;

  /// One group does this many operations in the time of the launches that a loop's body needs.
  int most_resident_work = 128 << 10;

  /// Prefetching a larger weight would push out of L2 what the running kernel needs.
  int most_prefetched_bytes = 16 << 20;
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
  /// What it may declare. Any more is dynamic: the launch asks for it.
  int static_shared_bytes = INT32_MAX;
  int units = 1;
  /// For all of a kernel's parameters.
  int parameter_bytes = 4096;
  bool has_f64 = true;
  bool has_wide_atomics = true;  ///< On 64 bits.
  bool has_async_copies = false;
  bool has_matrix_loads = false;      ///< See ir::load_matrices.
  bool has_dependent_launch = false;  ///< See ir::await_earlier_kernel.
  std::vector<MatrixInstruction> matrices;
  Tuning tuning;
  Policy policy;

  /// The instruction that contractions of that type go to under the policy, if any.
  const MatrixInstruction* matrix_for(DType operands) const;
};

/// No schedule asks for more threads in a group, and every device must allow that many.
inline constexpr int kGroupThreads = 256;
/// The most that one thread moves in one access. Every buffer on a device is aligned to it.
inline constexpr int kWidestAccess = 16;

/// What every OpenCL device has. Subgroups, shared memory and the like are the device's to say.
Gpu any_opencl_gpu();
/// The description of `cuda:ARCH`, `hip:ARCH` or `opencl:ARCH`, if it is of a known family.
std::optional<Gpu> known_gpu(std::string_view name);
/// The main architectures of those families.
std::vector<Gpu> all_gpus();
/// As `known_gpu`, or else an InputError that lists them.
Gpu find_gpu(std::string_view name);

}  // namespace plait::target
