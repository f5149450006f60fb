// What the schedules of scatters and sorts have in common on every machine.
#pragma once

#include "ir/expr.hpp"

namespace plait::schedule {

struct ScatterMemory {
  ir::Expr base;
  ir::Expr base_elements;
  ir::Expr rows;
  ir::Expr values;
  ir::Expr previous;  ///< Undefined unless the scatter yields the previous values.
};

/// The value that changes nothing when a scatter's operation is applied to it and an update, but
/// for the sign under Sub.
ir::Expr blank_for(ir::Op op, DType dtype);

/// An integer of 32 or 64 bits that is lower for a key that is sorted earlier.
ir::Expr rank_of(ir::Expr key, bool descending);

}  // namespace plait::schedule
