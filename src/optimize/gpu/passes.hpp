// Graph to graph, for a GPU.
#pragma once

#include "optimize/optimize.hpp"

namespace plait::optimize {

Passes gpu_passes();

/// Rearranges the constants of reductions, so that neighbouring threads read neighbours.
ir::Graph arrange_constants(const ir::Graph& graph, const target::Gpu& gpu);
/// Weights that a model makes from 4 or 8 bits stay in those, and products decode them.
ir::Graph keep_codes(const ir::Graph& graph);
/// Cuts each formula that reads more than `most` tensors.
ir::Graph limit_operands(const ir::Graph& graph, int most);

}  // namespace plait::optimize
