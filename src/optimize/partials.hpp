#pragma once

#include "ir/graph.hpp"
#include "target/cpu.hpp"

namespace plait::optimize {

/// Where a long reduction has too few results to share among the threads, folds parts of it first.
/// It comes after layouts are chosen.
ir::Graph split_reductions(const ir::Graph& graph, const target::Cpu& cpu);

}  // namespace plait::optimize
