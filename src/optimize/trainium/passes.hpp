// Graph to graph, for Trainium.
#pragma once

#include "optimize/optimize.hpp"

namespace plait::optimize {

/// After them, each formula is either wholly for the chip or for the host (see
/// ir/trainium/on_chip.hpp), and the only operations are control.
Passes trainium_passes();

/// Throws an UnsupportedError that lists each node that the machine cannot run, and why.
void refuse_for_trainium(const ir::Graph& graph, const target::Trainium& machine);
/// Whether it is a scatter that adds one literal to single elements.
bool is_histogram(const ir::Operation& operation);
/// Makes formulas of the scans and scatters that were not refused.
ir::Graph spell_out_operations(const ir::Graph& graph);
/// Gives a tensor of its own to each part of a formula that only the host can compute. A read that
/// has no fixed strides becomes a look-up, whose rows the host prepares.
ir::Graph set_host_work_apart(const ir::Graph& graph);

}  // namespace plait::optimize
