// What one worker does with an array of ranks: integers that order as their keys should.
#pragma once

#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// (rank, position) entries in two halves, which passes read and write by turns.
struct Entries {
  ir::Expr ranks;
  ir::Expr positions;
  ir::Expr half;
};

/// A worker's own, with that much room in each half.
Entries scratch_entries(Writer& out, DType rank_type, DType position_type, ir::Expr capacity);

/// Sorts `count` of those by rank, stably. `start` is the variable that says which half they are
/// in.
void sort_entries(Writer& out, const Entries& entries, ir::Expr start, ir::Expr count);

/// A rank that at least `wanted` of the `count` are no higher than, and not many more unless they
/// tie. `count` is a whole number of vectors, and no less than `wanted`.
ir::Expr bound_of_lowest(Writer& out, ir::Expr ranks, ir::Expr count, ir::Expr wanted);

}  // namespace plait::schedule
