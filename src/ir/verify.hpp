// The invariants of each form. A broken one is an InternalError that says where.
#pragma once

#include "ir/function.hpp"
#include "ir/graph.hpp"
#include "ir/schedule.hpp"

namespace plait::ir {

/// Formulas are closed, use graph operations only, and read nothing that is certainly out of range.
void verify(const Graph& graph);

/// Each result has a pointer of its type, and each branch or loop its bodies. A kernel's statements
/// are verified in the functions that they become.
void verify(const Schedule& schedule);

/// Functions are closed, define each variable once, and keep host and device work apart.
void verify(const Module& module);

}  // namespace plait::ir
