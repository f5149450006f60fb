// Outputs of which the caller wants only the last row, as with a language model's logits.
#pragma once

#include <string>
#include <vector>

#include "ir/graph.hpp"

namespace plait::frontend {

/// Cuts each of these outputs down to the last position on its last axis but one, and with it every
/// formula of which only that position is then read. A name that no matrix has is an InputError.
void keep_last_rows(ir::Graph& graph, const std::vector<std::string>& outputs);

}  // namespace plait::frontend
