// What a GPU kernel can call. Each is the whole value of its statement, and unless it `acts_alone`,
// every thread of the subgroup must reach it together.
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

/// Loads four 8 x 8 matrices of 16-bit pieces into 16 bytes of Stack memory, as PTX's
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

/// The elements of a line of a swizzled panel, and its depth.
inline constexpr int kPanelLine = 64;

/// `wgmma`. Adds to `sums` the product of two panels of 16-bit floats in Shared memory, each
/// kPanelLine deep. Four subgroups share the 64 rows of `a`, and each holds `columns` of its own 16
/// as the fragments of a target::MatrixInstruction. It returns when the product before it is
/// finished.
///
/// A panel is blocks of 64 by 64, at a multiple of 1,024 bytes into the kernel's first Shared
/// allocation. Piece p of 8 elements of line n is at the place `p xor n % 8` of that line.
inline Evaluate multiply_panels(Expr sums, int columns, Expr a, bool a_is_depth_major, Expr b,
                                bool b_is_depth_major) {
  const std::string name =
      "multiply_panels_" + std::to_string(columns) + (a_is_depth_major ? "_across" : "_along") +
      (b_is_depth_major ? "_across_" : "_along_") + std::string(name_of(a.dtype()));
  return {call(*a.context(), DType::I32, name, {sums, a, b})};
}
/// Lets `multiply_panels` see this thread's writes to Shared memory, after the next barrier.
inline Evaluate publish_panels(Context& context) {
  return {call(context, DType::I32, "publish_panels", {})};
}
/// Waits for the last product. Only then may the `count` sums be read.
inline Evaluate await_panels(Expr sums, int count) {
  return {call(*sums.context(), DType::I32, "await_panels_" + std::to_string(count), {sums})};
}

/// Programmatic dependent launch. A kernel that calls this may be started while the one before it
/// is still running, and lets the next one start. Before it, the kernel may mention only Global
/// memory that no kernel writes.
inline Evaluate await_earlier_kernel(Context& context) {
  return {call(context, DType::I32, "await_earlier_kernel", {})};
}
/// Starts to bring Global memory into L2. Both arguments are multiples of 16.
inline Evaluate prefetch_bytes(Expr from, Expr bytes) {
  return {call(*from.context(), DType::I32, "prefetch_bytes", {from, bytes})};
}

/// Of an f32 that is at most 0, to 1e-5 or so. Only where there are matrix instructions.
inline Expr rough_exp(Expr x) { return call(*x.context(), DType::F32, "rough_exp", {x}); }

/// Those that are not just called, and the rest.
enum class Builtin : uint8_t {
  Shuffle,
  CommitCopies,
  AwaitCopies,
  MultiplyPanels,
  AwaitEarlierKernel,
  PrefetchBytes,
  RoughExp,
  Other
};

/// A Call has only a name, which may go on with a builtin's parameters. Nothing else reads it.
inline Builtin builtin_of(Expr call) {
  constexpr std::pair<std::string_view, Builtin> kStems[] = {
      {"shuffle_", Builtin::Shuffle},
      {"commit_copies", Builtin::CommitCopies},
      {"await_copies", Builtin::AwaitCopies},
      {"multiply_panels_", Builtin::MultiplyPanels},
      {"await_earlier_kernel", Builtin::AwaitEarlierKernel},
      {"prefetch_bytes", Builtin::PrefetchBytes},
      {"rough_exp", Builtin::RoughExp}};
  for (const auto& [stem, builtin] : kStems) {
    if (call.name().starts_with(stem)) return builtin;
  }
  return Builtin::Other;
}

inline bool orders_copies(Builtin builtin) {
  return builtin == Builtin::CommitCopies || builtin == Builtin::AwaitCopies;
}

inline bool acts_alone(Builtin builtin) {
  return orders_copies(builtin) || builtin == Builtin::AwaitEarlierKernel ||
         builtin == Builtin::PrefetchBytes || builtin == Builtin::RoughExp;
}

}  // namespace plait::ir
