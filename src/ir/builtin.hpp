// What a GPU kernel can call. Each is the whole value of its statement, and every thread of the
// subgroup must reach it together.
#pragma once

#include "ir/function.hpp"

namespace plait::ir {

/// `value` as the thread has it whose lane is this one's xor `mask`. For any type but an index.
inline Expr shuffle_xor(Expr value, Expr mask) {
  return call(*value.context(), value.type(), "shuffle_xor", {value, mask});
}
/// `value` as the thread at `lane` of this subgroup has it.
inline Expr shuffle_from(Expr value, Expr lane) {
  return call(*value.context(), value.type(), "shuffle_from", {value, lane});
}

/// A target::MatrixInstruction, on the addresses of this thread's fragments in its Stack memory.
inline Evaluate multiply_matrices(const std::string& instruction, Expr c, Expr a, Expr b) {
  return {call(*c.context(), DType::I32, instruction, {c, a, b})};
}

/// Loads four 8 x 8 matrices of 16-bit elements into 8 elements of Stack memory, as PTX's
/// `ldmatrix.x4` does. Lane `8 * q + r` gives `row`, the Shared address of row r of matrix q,
/// aligned to 16 bytes. Lane `4 * r + c` gets the elements [r, 2 * c] and [r, 2 * c + 1] of each
/// matrix in turn; or of its transpose.
inline Evaluate load_matrices(Expr to, Expr row, bool transposed) {
  return {call(*to.context(), DType::I32, transposed ? "load_matrices_transposed" : "load_matrices",
               {to, row})};
}

/// Makes one batch of this thread's asynchronous copies since the last.
inline Evaluate commit_copies(Context& context) {
  return {call(context, DType::I32, "commit_copies", {})};
}
/// Waits until at most `pending` of this thread's batches are unfinished. Other threads see the
/// elements after a barrier.
inline Evaluate await_copies(Context& context, int pending) {
  return {call(context, DType::I32, "await_copies", {pending})};
}

}  // namespace plait::ir
