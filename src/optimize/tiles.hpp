// Graph to graph, for a tile machine.
#pragma once

#include "ir/graph.hpp"
#include "target/target.hpp"

namespace plait::optimize {

/// The shared passes that suit it and those below, in order. In the result, each formula is either
/// wholly for the chip or for the host (see ir/on_chip.hpp), and the only operations are control.
ir::Graph optimize_for_tiles(const ir::Graph& graph, const target::Target& target);

/// Throws an UnsupportedError that lists each node that the machine cannot run, and why.
void refuse_for_tiles(const ir::Graph& graph, const target::Trainium& machine);
/// Makes formulas of the scans and scatters that were not refused.
ir::Graph spell_out_operations(const ir::Graph& graph);
/// Gives a tensor of its own to each part of a formula that only the host can compute. A read that
/// has no fixed strides becomes a look-up, whose rows the host prepares.
ir::Graph set_host_work_apart(const ir::Graph& graph);

}  // namespace plait::optimize
