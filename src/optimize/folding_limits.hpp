// Constants are computed while compiling, so a few bytes of a file could ask for any amount of
// memory and time there.
#pragma once

#include "ir/graph.hpp"

namespace plait::optimize {

/// Throws an UnsupportedError if a graph of constants is out of all proportion to those it stores.
void require_foldable(const ir::Graph& constants);

}  // namespace plait::optimize
