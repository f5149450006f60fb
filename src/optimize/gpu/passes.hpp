// Graph to graph, for a GPU.
#pragma once

#include "optimize/optimize.hpp"

namespace plait::optimize {

Passes gpu_passes();

/// Rearranges the constants of reductions, so that neighbouring threads read neighbours.
ir::Graph arrange_constants(const ir::Graph& graph, const target::Gpu& gpu);

}  // namespace plait::optimize
