// The reference evaluator: a graph's formulas, taken literally.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.hpp"

namespace plait::interpret {

/// The graph's outputs for inputs in the graph's order. Inputs that do not suit the graph, facts
/// that do not hold and failed checks are InputErrors; a read out of range is an InternalError.
std::vector<Array> evaluate(const ir::Graph& graph, const std::vector<Array>& inputs);

/// The elements of a tensor for which `is_constant()` holds.
Array evaluate_constant(ir::Tensor tensor);

}  // namespace plait::interpret
