// Graph to graph, for a CPU.
#pragma once

#include "optimize/optimize.hpp"

namespace plait::optimize {

Passes cpu_passes();

/// Brings contractions of quantized tensors into the form of the processor's integer dot products.
/// Scales move out of their sums, unless the policy is exact. It takes and keeps the normal form.
ir::Graph use_integers(const ir::Graph& graph, const target::Cpu& cpu);
/// Gives sums over 3 x 3 windows Winograd's algorithm as a guarded shortcut, where that is faster
/// and the weights allow it, unless the policy is exact.
ir::Graph use_winograd(const ir::Graph& graph, const target::Cpu& cpu);
/// Where a long reduction has too few results to share among the threads, folds parts of it first.
/// It comes after layouts are chosen.
ir::Graph split_reductions(const ir::Graph& graph, const target::Cpu& cpu);
/// Rearranges the operands of contractions into panels, and other constants to suit their readers.
ir::Graph pack_operands(const ir::Graph& graph, const target::Cpu& cpu);

}  // namespace plait::optimize
