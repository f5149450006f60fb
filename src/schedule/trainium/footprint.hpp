// How much of SBUF a kernel's code needs. AWS's compiler places the tiles, so each counts from its
// first use to its last.
#pragma once

#include "ir/function.hpp"

namespace plait::schedule::tile {

/// A bound on the bytes that are live at once in each partition, in terms of the sizes.
ir::Expr sbuf_footprint(const ir::Block& block);

}  // namespace plait::schedule::tile
