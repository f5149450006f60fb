// How a register tile gets its vectors of weights out of a panel.
#pragma once

#include "ir/contraction.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// A panel is a run of steps. Each step has the instruction's `terms` for each column, and feeds
/// one update of the sums for each of the `weights`.
struct PanelFormat {
  const target::ProductInstruction* product = nullptr;
  int width = 0;
  /// Stand-ins for an element of the panel, and for each parameter of its column.
  ir::Exprs stored;
  ir::Exprs weights;
  /// Whether the parameters change with each run of the sum's innermost loop.
  bool has_blocks = false;

  static PanelFormat of(const ir::PackedContraction& c, const target::Cpu& cpu);
  /// The format of the same weights, stored as they are multiplied.
  PanelFormat decoded() const;
  bool is_encoded() const { return weights != ir::Exprs{stored[0]}; }

  int updates() const { return static_cast<int>(weights.size()); }
  /// The terms of the sum in one step.
  int group() const { return product->terms * updates(); }
  int step_elements() const { return width * product->terms; }

  /// The weights of the columns from `column` on, a vector of `lanes` of them. `pointers` are to
  /// what `stored` stand for.
  ir::Expr load(const ir::Exprs& pointers, ir::Expr block, ir::Expr step, int update, int column,
                int lanes) const;

  bool operator==(const PanelFormat&) const = default;
};

}  // namespace plait::schedule
