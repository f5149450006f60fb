// A model does not say how large its open sizes will be, but its graph shows what they are for: 128
// is many tokens, few pixels and no audio at all.
#pragma once

#include <map>
#include <string>

#include "ir/graph.hpp"

namespace plait::onnx {

using Hints = std::map<std::string, int64_t>;

/// The hints that are `given`, and larger ones for those other sizes of the graph's inputs whose
/// present hints leave tensors too small for costs to mean much.
Hints typical_sizes(const ir::Graph& graph, Hints given);

}  // namespace plait::onnx
