// A kernel is a sequence of stages, each one tensor's formula. The last stage's axes are cut into
// tiles, and within a tile every other stage is computed over just the region that is read there.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/contraction.hpp"
#include "ir/operation.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::fuse {

/// The part of one dimension that a tile needs. Where the tile covers `first` to `last` of the
/// kernel's axis `axis`, that is `(stride * first + low) / divisor` to
/// `(stride * last + high) / divisor`, as far as those exist.
struct Span {
  static constexpr int kWhole = -1;
  int axis = kWhole;
  int64_t stride = 1;
  int64_t divisor = 1;
  int64_t low = 0;
  int64_t high = 0;

  bool is_whole() const { return axis == kWhole; }
  /// Whether it is the tile's own range, so that different tiles never overlap.
  bool is_exact() const { return !is_whole() && *this == Span{axis}; }
  bool operator==(const Span&) const = default;
};

struct Stage {
  ir::Tensor tensor;
  std::vector<Span> spans;
  /// Whether it is left in memory for others. If not, it lives in a tile-sized temporary.
  bool is_result = false;
};

/// One leaf of a kernel's size conditions.
struct Variant {
  /// It runs if this holds and no earlier variant's condition does. The last one's is `true`.
  ir::Expr condition;
  target::Tiling tiling;
};

/// Why a kernel is not one with the kernel that makes an operand of it.
struct Refusal {
  ir::Tensor operand;
  std::string reason;  ///< A clause for the user.
};

struct Plan;

struct Kernel {
  /// Producers first.
  std::vector<Stage> stages;
  std::vector<Variant> variants;

  // An operation is a kernel to itself, even one of control. Its stages are just its results.
  /// Its operands. A scatter's base is here one that nothing else reads, to be updated in place.
  ir::Tensors operands;
  std::vector<Plan> bodies;

  std::vector<Refusal> refusals;

  /// What it takes from memory.
  ir::Tensors reads() const;
  const ir::Operation* operation() const { return operation_of(root()); }
  /// The stage whose axes are the kernel's.
  ir::Tensor root() const { return stages.back().tensor; }
};

struct Plan {
  ir::Graph graph;
  /// In launch order.
  std::vector<Kernel> kernels;
};

/// The tensor as a contraction, if it has the form that this processor's register tiles take.
inline std::optional<ir::PackedContraction> as_contraction(ir::Tensor tensor,
                                                           const target::Cpu& cpu) {
  return ir::match_packed(tensor, cpu.lanes(tensor.dtype()), target::kMostTileVectors);
}

/// The kernels other than those of control, at any depth, in order.
void collect_kernels(const Plan& plan, std::vector<const Kernel*>& kernels);

/// ":" for all of a dimension, "t1" for the tile's range of axis 1, "2*t1-1..+1" for a window.
std::string to_string(const Span& span);
std::string to_string(const Plan& plan);
/// Each tensor is computed once, before its readers, and tiles of a result never overlap.
void verify(const Plan& plan);

}  // namespace plait::fuse
