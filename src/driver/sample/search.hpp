// Mending made-up inputs, one unmet requirement at a time.
#pragma once

#include "driver/sample/choices.hpp"

namespace plait::driver {

/// Changes the `open` sizes, and the integer inputs that are not given, by as little as gets a
/// trial further. The effort is bounded. Returns whether a run would now go through, as far as a
/// trial can tell.
bool mend(const ir::Graph& graph, const ir::Exprs& open, Choices& choices);

}  // namespace plait::driver
