// How a register tile gets its vectors of weights out of a panel.
#pragma once

#include "ir/contraction.hpp"

namespace plait::schedule {

/// A panel is a run of steps. Each step has `packing` elements for each column, and feeds one
/// update of the sums for each of the `weights`.
struct PanelFormat {
  int width = 0;
  /// More than 1 for dot products and interleaved panels, which take that many neighbours at once.
  int packing = 1;
  /// Stand-ins for an element of the panel, and for each parameter of its column.
  ir::Exprs stored;
  ir::Exprs weights;
  /// Whether the parameters change with each run of the sum's innermost loop.
  bool has_blocks = false;

  static PanelFormat of(const ir::PackedContraction& c);
  /// The format of the same weights, stored as they are multiplied.
  PanelFormat decoded() const;
  bool is_encoded() const { return weights != ir::Exprs{stored[0]}; }

  /// The lanes over which a column's sum is spread, until a pass ends.
  int spread() const { return is_float(weights[0].dtype()) ? packing : 1; }
  int updates() const { return static_cast<int>(weights.size()); }
  /// The terms of the sum in one step.
  int group() const { return packing * updates(); }
  int step_elements() const { return width * packing; }

  /// The weights of the columns from `column` on, a vector of `lanes` of them. `pointers` are to
  /// what `stored` stand for.
  ir::Expr load(const ir::Exprs& pointers, ir::Expr block, ir::Expr step, int update, int column,
                int lanes) const;

  bool operator==(const PanelFormat&) const = default;
};

}  // namespace plait::schedule
