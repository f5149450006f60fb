// What an input is for shows in what the graph does with it.
#pragma once

#include "driver/sample/choices.hpp"

namespace plait::driver {

/// In order of precedence:
///
///   Integers that are subscripts                      ids           random
///   One integer that is compared with a constant      sample rate   that constant
///   Integers that positions on an axis are below      lengths       the axis's size
///   A few numbers that a size is computed from        settings      1
///   Integers or bools that go into sums of floats     mask          1
Fills fills_by_role(const ir::Graph& graph);

}  // namespace plait::driver
