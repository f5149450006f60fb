// What the schedules of scatters and sorts have in common on every machine.
#pragma once

#include <functional>

#include "ir/operation.hpp"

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

/// What joins two updates of an element into one.
inline ir::Op joining(ir::Op op) { return op == ir::Op::Sub ? ir::Op::Add : op; }

/// Whether the results depend on the order in which an element gets its updates.
bool order_shows(ir::Op op, DType dtype, bool yields_previous);

/// A sort's lines and keys, as a merge sort of (rank, position) entries sees them.
class MergeSort {
 protected:
  MergeSort(const ir::Sort& sort, ir::Expr keys, ir::Expr result);

  /// Receives the entry at `from`, which is to be the `nth` of a run.
  using Sink = std::function<void(ir::Expr nth, ir::Expr from)>;

  /// An integer of 32 or 64 bits that is lower for a key that is sorted earlier.
  ir::Expr rank_of(ir::Expr key) const;
  /// Where a step of a line is in [outer, length, inner].
  ir::Expr position_of(ir::Expr line, ir::Expr length, ir::Expr step) const;

  const ir::Sort& sort_;
  ir::Expr keys_;
  ir::Expr result_;
  DType rank_type_;
  ir::Expr length_;
  ir::Expr lines_;
};

}  // namespace plait::schedule
