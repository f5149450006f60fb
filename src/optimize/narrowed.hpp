// Inputs and outputs in 16 bits, for a model that has them in f32.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace plait::optimize {

/// Gives the inputs and outputs of these names the type `dtype`. Throws an InputError unless each
/// is an f32 tensor. What reads such an output reads it rounded, so that no wide copy is needed.
ir::Graph narrow_edges(ir::Graph graph, const std::vector<std::string>& names, DType dtype);

}  // namespace plait::optimize
