#include "fuse/gpu/panel.hpp"

#include "fuse/gpu/structure.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

/// The exclusive or of two indices' three lowest bits, in terms that the algebra can bound.
Expr xor_of_octals(Expr a, Expr b) {
  Expr result = 0;
  for (const int bit : {1, 2, 4}) result = result + (a / bit + b / bit) % 2 * bit;
  return result;
}

}  // namespace

bool Operand::runs_along_depth() const { return runs_along({value}, depth, side); }

const target::MatrixInstruction* instruction_for(const Operand& a, const Operand& b,
                                                 const target::Gpu& gpu) {
  const DType dtype = narrow(a.value).dtype();
  const bool sums_in_words = size_of(a.value.dtype()) == 4;
  return sums_in_words && dtype == narrow(b.value).dtype() ? gpu.matrix_for(dtype) : nullptr;
}

int Panel::pitch() const {
  return (is_depth_major ? side : depth) +
         (is_swizzled ? 0 : target::kWidestAccess / size_of(dtype));
}

Expr Panel::index(Expr buffer, Expr along_side, Expr along_depth) const {
  const Expr line = is_depth_major ? along_depth : along_side;
  const Expr along = is_depth_major ? along_side : along_depth;
  if (!is_swizzled) return buffer * size() + line * pitch() + along;
  const int block = kSwizzledBytes / size_of(dtype);
  const int piece = target::kWidestAccess / size_of(dtype);
  return buffer * size() + (along / block * (is_depth_major ? depth : side) + line) * block +
         xor_of_octals(along / piece, line) * piece + along % piece;
}

Panel panel_for(const Operand& operand, int side, int depth,
                const target::MatrixInstruction* instruction, const target::Gpu& gpu) {
  if (instruction == nullptr) return {operand.value.dtype(), side, depth, true};
  // A thread takes four neighbouring bytes of the depth at once.
  const bool is_depth_major = size_of(instruction->operands) > 1 && !operand.runs_along_depth();
  Panel panel{instruction->operands, side, depth, is_depth_major};
  const int line_bytes = (panel.is_depth_major ? side : depth) * size_of(panel.dtype);
  panel.is_swizzled = gpu.has_async_copies && line_bytes % kSwizzledBytes == 0;
  return panel;
}

}  // namespace plait::fuse
