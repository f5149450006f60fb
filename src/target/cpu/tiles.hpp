// Tiles, computed from a processor's description: the register tile of a contraction, and the cache
// tile of a kernel, with the cost model that chooses the latter and that fusion consults.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "target/cpu.hpp"

namespace plait::target {

/// The instruction of that name, which it has.
const ProductInstruction& product_named(const Cpu& cpu, std::string_view name);
/// The instruction that takes one term of that type at a time, which it has.
const ProductInstruction& plain_product(const Cpu& cpu, DType sum);
/// Its dot products with sums of that type, the one that takes the most terms in a cycle first.
std::vector<const ProductInstruction*> dot_products(const Cpu& cpu, DType sum = DType::I32);
/// Its paired product, if it has one that repays the scaling of a row against so many weights.
const ProductInstruction* paired_product(const Cpu& cpu, int64_t columns, int64_t depth);

/// The vectors across a contraction's register tile, for that many columns; 0 if they are unknown.
int tile_vectors(const Cpu& cpu, const ProductInstruction& product, int64_t columns);
/// The rows of a register tile that is that many vectors across.
int tile_rows(const Cpu& cpu, const ProductInstruction& product, int vectors);

/// Its eight i32 sums keep two ports busy. Where the weights of a run do not fit the registers
/// beside them, they are read back from L1.
inline constexpr struct {
  int rows = 4;
  int vectors = 2;
} kBlockScaledTile;

/// One panel, for an instruction that gives each column several lanes.
struct Interleaving {
  const ProductInstruction* product;
  int width;
};
/// Nothing if plain panels are as fast. The sum has `depth` terms, in contiguous runs of `run`.
std::optional<Interleaving> choose_interleaving(const Cpu& cpu, DType sum, int64_t columns,
                                                int64_t depth, int64_t run);
/// The steps of a sum that one pass takes, so that its piece of a panel stays in the first cache.
int64_t depth_block(const Cpu& cpu, int vectors);

/// Up to this many rows, a tile decodes its weights in registers. More share a decoded copy.
int decoding_rows(const Cpu& cpu, const ProductInstruction& product, int vectors);

/// Up to this many rows, reading an operand as it lies costs less than packing it for tiles.
int unpacked_rows(const Cpu& cpu, bool has_contiguous_columns);

/// For one element of a map of that many operations, whose operands are read in vectors.
double map_cycles(const Cpu& cpu, int operations);

/// `products` contractions of [rows, channels] by constant [channels, columns].
struct ConvolutionWork {
  int64_t rows, products, channels, columns;
  /// Whether each has an operand and a result of its own, which maps compute and combine.
  bool is_transformed;
  const ProductInstruction& product;
};
/// For choosing between algorithms, before there are kernels to estimate.
double convolution_cycles(const Cpu& cpu, const ConvolutionWork& work);

/// How much of one dimension of a tensor a tile touches: all of it, or a window that moves along
/// with one of the kernel's axes.
struct Reach {
  int64_t extent = 1;
  int axis = -1;
  int64_t stride = 1;
  int64_t divisor = 1;
  int64_t halo = 0;

  auto operator<=>(const Reach&) const = default;
};

/// A tensor that a kernel reads or computes.
struct Footprint {
  enum class Role : uint8_t { Operand, Temporary, Result };
  Role role = Role::Operand;
  std::vector<Reach> dims;
  int element_bytes = 4;
  /// The last dimension is computed this many elements at a time.
  int grain = 1;
  /// To compute one element.
  double cycles = 0;
  /// For a contraction, the dimensions whose elements share a column: few of them waste registers.
  std::vector<int> rows;
  /// For a contraction, the steps of its sum; otherwise 0.
  int64_t depth = 0;
  /// Whether it is a temporary that takes over another's memory.
  bool is_in_place = false;
  /// For an operand, the stages that read it, one after another.
  int readers = 1;

  auto operator<=>(const Footprint&) const = default;
};

/// A kernel at one choice of sizes.
struct Workload {
  std::vector<int64_t> extents;
  std::vector<Footprint> footprints;

  auto operator<=>(const Workload&) const = default;
};

/// How one axis of a kernel may be cut.
struct Cut {
  bool allowed = true;
  int64_t multiple = 1;
  /// Its extent has no bound, so its tiles need one.
  bool unbounded = false;

  auto operator<=>(const Cut&) const = default;
};

/// Each tile is one task, and consecutive tasks mostly run on one thread.
struct Tiling {
  static constexpr int64_t kWhole = INT64_MAX;
  /// The most that a tile takes of each axis.
  std::vector<int64_t> sizes;
  /// The axes, from the slowest to change between tasks to the fastest.
  std::vector<int> order;

  bool operator==(const Tiling&) const = default;
};

/// The cycles from a kernel's launch to its end.
double estimate(const Workload& workload, const Tiling& tiling, const Cpu& cpu);

/// The tiling with the least geometric mean of estimates over the same kernel at several sizes.
Tiling choose_tiling(const std::vector<Workload>& samples, const std::vector<Cut>& cuts,
                     const Cpu& cpu);

}  // namespace plait::target
