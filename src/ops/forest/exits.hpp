// Two ways to find the leaves that rows reach.
#pragma once

#include <optional>

#include "ops/forest/splits.hpp"

namespace plait::ops {

/// Trees whose leaves are folded together. The groups have equally many.
using Groups = std::vector<std::vector<Subtree>>;

struct Exits {
  int64_t count;  ///< Of the leaves that a row reaches in each group.
  int64_t tests;  ///< That it takes to reach one.
  /// Some are never reached, and those may be anything.
  std::vector<Subtree> leaves;
  /// From the rows' columns, positions among the leaves at (row, group, one of the count).
  std::function<Formula(Tensor columns)> find;
};

/// Each row goes down each tree, a test at a time. A step takes two gathers.
Exits by_walking(const Splits& splits, const Groups& groups);

inline constexpr int kMostTestsInPiece = 32;

/// Every test is made for every row, which for a vector of rows takes no gathers. Each tree is cut
/// into pieces, whose leaves are the bits of a word. Nothing if a group has more than `most`.
std::optional<Exits> by_pieces(const Splits& splits, const Groups& groups, int64_t most);

}  // namespace plait::ops
