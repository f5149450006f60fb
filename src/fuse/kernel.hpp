// A kernel is a sequence of stages, each one tensor's formula, and the loops that its machine's
// fuser has found for them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/contraction.hpp"
#include "ir/operation.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::fuse {

/// The part of one dimension that a tile needs, where a kernel's axes are cut into tiles and each
/// stage is computed over just the region that is read there. Where the tile covers `first` to
/// `last` of the kernel's axis `axis`, that is `(stride * first + low) / divisor` to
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
  /// Its region in a tile. Empty unless the fuser goes by regions.
  std::vector<Span> spans;
  /// Whether it is left in memory for other kernels.
  bool is_result = false;
};

/// Why a kernel is not one with the kernel that makes an operand of it.
struct Refusal {
  ir::Tensor operand;
  std::string reason;  ///< A clause for the user.
};

struct Kernel;
struct Plan;

/// How a kernel's formulas share their loops: what a fuser hands to its scheduler.
struct Solution {
  virtual ~Solution() = default;
  /// Whole lines.
  virtual std::string text(const Kernel& kernel) const = 0;
  /// Throws an InternalError unless it computes the kernel's results, each element once.
  virtual void verify(const Kernel& kernel) const = 0;
  /// Why a stage that `is_contraction` misses the machine's fast schedule for products, as a clause
  /// for the user. Empty if it does not.
  virtual std::string why_untiled(const Kernel& /*kernel*/, ir::Tensor /*product*/) const {
    return "";
  }
};

struct Kernel {
  /// Producers first.
  std::vector<Stage> stages;
  /// Null for an operation.
  std::shared_ptr<const Solution> solution;

  // An operation is a kernel to itself, even one of control. Its stages are just its results.
  /// Its operands. A scatter's base is here one that nothing else reads, to be updated in place.
  ir::Tensors operands;
  std::vector<Plan> bodies;

  std::vector<Refusal> refusals;

  /// Null if its solution is of another kind.
  template <class T>
  const T* solved_as() const {
    return dynamic_cast<const T*>(solution.get());
  }
  bool computes(ir::Tensor tensor) const;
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

/// Whether it is a sum of products that uses some elements more than once.
bool is_contraction(ir::Tensor tensor);
/// As `Solution::why_untiled`, for any stage.
std::string why_untiled(const Kernel& kernel, ir::Tensor stage);

/// The kernels other than those of control, at any depth, in order.
void collect_kernels(const Plan& plan, std::vector<const Kernel*>& kernels);

/// ":" for all of a dimension, "t1" for the tile's range of axis 1, "2*t1-1..+1" for a window.
std::string to_string(const Span& span);
std::string to_string(const Plan& plan);
/// Each tensor is computed once, before its readers, and each kernel's solution holds.
void verify(const Plan& plan);

}  // namespace plait::fuse
