// The invariants of each form. A broken one is an InternalError that says where.
#pragma once

#include "ir/function.hpp"
#include "ir/graph.hpp"

namespace plait::ir {

/// Formulas are closed, use graph operations only, and read nothing that is certainly out of range.
void verify(const Graph& graph);

/// Functions are closed, define each variable once, and keep host and device work apart.
void verify(const Module& module);

}  // namespace plait::ir
