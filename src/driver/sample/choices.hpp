// Made-up inputs, before any array is made: a value for each size, and a way to fill each input.
#pragma once

#include <unordered_map>

#include "interpret/formula.hpp"

namespace plait::driver {

/// For each input, a formula of sizes that all its elements have. Without one they are random.
using Fills = std::unordered_map<ir::Tensor, ir::Expr>;

struct Choices {
  /// Every size of the graph's inputs, and the arrays that are given.
  interpret::Environment known;
  Fills fills;
};

/// The given array, or a new one. Random floats are uniform from -1 to 1. Random integers are 0 or
/// 1, which nearly any table has rows for.
Array array_for(const ir::Graph& graph, ir::Tensor input, const Choices& choices);

}  // namespace plait::driver
