#pragma once

#include "ir/graph.hpp"
#include "target/cpu.hpp"

namespace plait::optimize {

/// Brings contractions of quantized tensors into the form of the processor's integer dot products.
/// Scales move out of their sums, unless the policy is exact. It takes and keeps the normal form.
ir::Graph use_integers(const ir::Graph& graph, const target::Cpu& cpu);

}  // namespace plait::optimize
