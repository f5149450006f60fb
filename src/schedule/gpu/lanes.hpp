// A thread takes a few consecutive values of an index at a time. The index becomes `first + slot`,
// and the algebra shows which accesses are then contiguous and aligned, and so can be one wide
// Copy.
#pragma once

#include "schedule/gpu/writer.hpp"

namespace plait::schedule::gpu {

struct Assignment {
  ir::Expr pointer;
  ir::Expr index;
  ir::Expr value;
};
using Assignments = std::vector<Assignment>;

/// Applies `transform` to each index and value.
Assignments transformed(Assignments assignments,
                        const std::function<ir::Expr(ir::Expr)>& transform);

class Lanes {
 public:
  using Body = std::function<void(ir::Expr slot, const ir::Exprs& values)>;

  Lanes(Writer& out, int width);
  int width() const { return width_; }
  /// What the expressions given to this object vary by.
  ir::Expr slot() const { return slot_; }

  /// Where the lanes of an access start, if they can be moved as one; otherwise undefined.
  ir::Expr start_of(ir::Expr pointer, ir::Expr index) const;
  /// Likewise for a Load, whose lanes must also share a guard, and a fill of zeros.
  ir::Expr start_of(ir::Expr load) const;

  /// Loads now whatever can be loaded for all the lanes at once, and gives the values in those
  /// terms.
  ir::Exprs fetch(const ir::Exprs& values) const;
  /// Runs `body` on the values at each slot.
  void each(const ir::Exprs& values, const Body& body) const;
  void write(const Assignments& assignments) const;
  /// Moves the lanes between two addresses.
  void copy(ir::Expr to, ir::Expr from, ir::Expr guard = ir::boolean(true),
            bool is_async = false) const;

 private:
  /// The lanes that one access moves.
  int at_once(ir::Expr pointer) const;
  bool is_in_memory(ir::Expr e) const;
  /// Whether the assignment was just a copy between registers and memory.
  bool move(const Assignment& assignment) const;

  Writer& out_;
  int width_;
  ir::Expr slot_;
};

/// The most lanes, up to `most`, that are known to divide `extent`.
int lanes_dividing(ir::Expr extent, int most);

}  // namespace plait::schedule::gpu
