// Exporters name some sizes by formulas of others: "past_sequence_length + sequence_length".
#pragma once

#include "ir/graph.hpp"

namespace plait::driver {

/// For each size of an input whose name is a sum of products of numbers and of other such sizes,
/// the condition that it has that value.
ir::Exprs equations_in_names(const ir::Graph& graph);

}  // namespace plait::driver
