// Bounds inference. Each subscript is an equation between a reader's indices and its operand's;
// solving them from the kernel's root backwards expresses every stage in the kernel's own axes.
#pragma once

#include <vector>

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// What a stage's tile needs through one subscript, in a kernel of that shape.
Span span_of(ir::Expr index, const Stage& reader, const ir::Shape& kernel);

/// The least span that covers both.
Span hull(const Span& a, const Span& b);

/// Fills in the spans of stages whose tensors are known. Every stage but the last must be read by a
/// later one.
void infer_spans(std::vector<Stage>& stages);

/// How the root's axes may be cut, or nothing if some result would not be written exactly once.
std::optional<std::vector<target::Cut>> allowed_cuts(const std::vector<Stage>& stages);

/// Whether each contraction can step through its first operand as the kernel would hold it. The
/// rows of an earlier contraction are padded to whole panels, so reading on past the end of one, as
/// through a reshape, has no fixed stride.
bool keeps_strides(const std::vector<Stage>& stages);

/// A temporary that `stage`, a map and a temporary itself, is the last to read, each element just
/// where it writes its own. So the two can share their memory. Undefined if there is none.
ir::Tensor overwritten_by(const Stage& stage, const std::vector<Stage>& stages);

/// The sizes at which it is a matrix by a vector, if that makes the vector contiguous along the
/// sum.
ir::Expr has_one_column(const ir::PackedContraction& c);
/// Those at which a stage is the panels of a contraction that is so, or has too few rows to pay for
/// them. It is then not computed, and the contraction reads what it would be copied from.
ir::Expr is_left_unpacked(ir::Tensor panels, const std::vector<Stage>& stages);

}  // namespace plait::fuse
