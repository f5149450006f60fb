// Partial results of a fold, in registers, and the two ways in which threads combine theirs.
#pragma once

#include <array>

#include "ir/graph.hpp"
#include "schedule/gpu/writer.hpp"

namespace plait::schedule::gpu {

class Tuples {
 public:
  /// `count` of them, each the fold's identity.
  Tuples(Writer& out, ir::Reduction fold, int count, const char* name = "acc");

  const ir::Reduction& fold() const { return fold_; }
  int count() const { return count_; }
  /// The registers of one component.
  ir::Expr array(int component = 0) const { return arrays_[component]; }

  ir::Exprs at(ir::Expr position) const;
  void set(ir::Expr position, const ir::Exprs& tuple) const;
  /// Folds a tuple into the one at that position.
  void add(ir::Expr position, const ir::Exprs& tuple) const;

 private:
  Writer* out_;
  ir::Reduction fold_;
  int count_;
  ir::Exprs arrays_;
};

/// Gives every thread the fold of the tuples of its team: `team` consecutive threads, a power of
/// two. It goes by shuffles as far as they reach, and then through shared memory. Every thread of
/// the group must reach it.
void fold_across(Writer& out, const Tuples& tuples, int team);

/// A group's threads, seen as up to three axes, of which the first changes fastest.
struct Grid {
  std::array<int, 3> extents{1, 1, 1};

  int stride(int axis) const { return axis == 0 ? 1 : extents[axis - 1] * stride(axis - 1); }
  ir::Expr coordinate(ir::Expr thread, int axis) const {
    return thread / stride(axis) % extents[axis];
  }
};

/// What a thread holds after `reduce_scatter`: the tuples from `first` on, as far as those exist.
struct Slice {
  Tuples tuples;
  ir::Expr first;
};

/// Folds the tuples across one axis of the grid, in a fixed order, and cuts the result among that
/// axis's threads, so that what follows is shared out too. If it does not divide evenly, the last
/// threads get less, or nothing. Every thread of the group must reach it.
Slice reduce_scatter(Writer& out, const Tuples& tuples, const Grid& grid, int axis);

}  // namespace plait::schedule::gpu
