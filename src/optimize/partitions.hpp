#pragma once

#include "ir/graph.hpp"

namespace plait::optimize {

/// Whether it is the result of sorting bools.
bool is_partition(ir::Tensor tensor);

/// Makes each of those with a scan that numbers the keys, and a scatter.
ir::Graph partition_by_scans(const ir::Graph& graph);

}  // namespace plait::optimize
