// How a product's operands lie in shared memory. Fusion asks what fits, and schedules fill it.
#pragma once

#include "ir/graph.hpp"
#include "target/gpu.hpp"

namespace plait::fuse {

/// A factor of a product. It may hold Reads or Loads.
struct Operand {
  ir::Expr value;
  ir::Exprs side;
  ir::Exprs depth;

  bool runs_along_depth() const;
};

/// The matrix instruction for the product of two operands, if there is one.
const target::MatrixInstruction* instruction_for(const Operand& a, const Operand& b,
                                                 const target::Gpu& gpu);

inline constexpr int kSwizzledBytes = 128;

/// One operand of a tile in shared memory. Its side is the rows of `a`, or the columns of `b`.
struct Panel {
  DType dtype;
  int side;
  int depth;
  bool is_depth_major;  ///< Whether each step of the depth is a line along the side.
  /// Whether its lines are cut into blocks of kSwizzledBytes and shuffled, as ir::multiply_panels
  /// describes. That keeps each line of an asynchronous copy in one row of the banks.
  bool is_swizzled = false;
  ir::Expr pointer;

  /// Lines that are not swizzled are padded, so that those read together are in different banks.
  int pitch() const;
  int size() const { return pitch() * (is_depth_major ? depth : side); }
  int bytes() const { return size() * size_of(dtype); }
  ir::Expr index(ir::Expr buffer, ir::Expr along_side, ir::Expr along_depth) const;
};

/// The layout in which `instruction` wants that much of the operand; or if it is null, in which
/// fused multiply-adds do.
Panel panel_for(const Operand& operand, int side, int depth,
                const target::MatrixInstruction* instruction, const target::Gpu& gpu);

}  // namespace plait::fuse
