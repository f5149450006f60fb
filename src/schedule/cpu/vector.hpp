// Vectorising is substituting: an axis becomes `first + lane`, and the index algebra does the rest.
#pragma once

#include "schedule/nest.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// Where a stage's elements go and what they are, over the axes of `loops`.
struct Assignment {
  ir::Expr pointer;
  ir::Expr index;
  ir::Expr value;
  Loops loops;
  /// A condition on sizes, under which a map's stores bypass the caches.
  ir::Expr streams = ir::boolean(false);
  /// If defined, an address that a map prefetches at the start of each vector.
  ir::Expr prefetch;
};

/// `width` consecutive values of an axis, of which those with `active` set exist.
struct Vector {
  ir::Expr first;
  int width;
  ir::Expr active = ir::boolean(true);
};

/// The lanes at which `exprs` are evaluated: 1 if they have to be taken an element at a time.
int lanes_for(const ir::Exprs& exprs, const target::Cpu& cpu);

/// `exprs` at those values of `axis`. Inactive lanes load nothing.
ir::Exprs vectorized(const ir::Exprs& exprs, ir::Expr axis, const Vector& vector);

/// Whether a vector along `axis` may have inactive lanes, in what `exprs` load and in `stored`.
bool has_masks(const ir::Exprs& exprs, ir::Expr axis, DType stored, const target::Cpu& cpu);

/// Covers a loop with steps of `unroll` whole vectors, then single ones, then a masked one; or
/// scalars instead of that, if there are no masks.
void vector_loop(ir::Block& block, const Loop& loop, int unroll, const ir::Exprs& exprs,
                 DType stored, const target::Cpu& cpu,
                 const std::function<void(ir::Block&, const std::vector<Vector>&)>& body);

/// The loops of an assignment whose value holds no reduction.
void schedule_map(ir::Block& block, Assignment assignment, const target::Cpu& cpu);
/// The loops of an assignment whose value is one reduction.
void schedule_reduction(ir::Block& block, const Assignment& assignment, const target::Cpu& cpu);

}  // namespace plait::schedule
