// Neighbouring terms of a sum, taken together.
#pragma once

#include "ir/graph.hpp"

namespace plait::optimize {

/// The last `count` axes of a sum, taken as one and cut into groups.
class Grouping {
 public:
  Grouping(const ir::Exprs& depth, size_t count, int size);

  /// The sum's axes are now these, and then `member`.
  const ir::Exprs& outer() const { return outer_; }
  ir::Expr member() const { return member_; }
  ir::Exprs depth() const;

  /// A formula over the old axes, at one member of each group.
  ir::Expr at(ir::Expr formula, ir::Expr member) const;
  /// A group's values side by side, `bits` each. Members beyond the end of the sum are 0.
  ir::Expr word(ir::Expr value, int bits) const;

 private:
  ir::Exprs old_;
  ir::Exprs outer_;
  ir::Expr member_;
  ir::Expr first_ = 0;
};

}  // namespace plait::optimize
