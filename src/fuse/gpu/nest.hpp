// A GPU kernel's stages, in terms of one set of loops: those of its anchor, which is its first
// reduction, or else its last map. Every subscript is an equation between a reader's indices and
// its operand's. Solving them outwards from the anchor gives each stage one place, so no element is
// computed twice, and temporaries are just values.
#pragma once

#include <optional>

#include "fuse/groups.hpp"

namespace plait::fuse {

struct Fold {
  ir::Reduction reduction;  ///< Over the nest's inner axes.
  ir::Exprs results;        ///< The variables that stand for its components in what follows.
};

struct Write {
  ir::Tensor tensor;
  ir::Exprs indices;
  ir::Expr value;
  /// Whether there is an element for each point of the inner axes too.
  bool is_wide = false;
};

/// At each point of `axes`, the folds in order, and then the writes.
struct Nest {
  ir::Exprs axes;
  ir::Exprs inner;
  std::vector<Fold> folds;
  std::vector<Write> writes;
  /// If so, the one fold is `online_softmax`'s.
  bool is_attention = false;

  /// Whether it goes along its inner axes more than once.
  bool has_passes() const;
};

/// Nothing if the equations have no solution.
std::optional<Nest> nest_of(const Stages& stages);

/// The stages, divided into sets that do not read each other.
std::vector<Stages> unconnected(const Stages& stages);

}  // namespace plait::fuse
