// Intermediates that the user wants as outputs.
#pragma once

#include <string>
#include <vector>

#include "frontend/onnx/proto.hpp"

namespace plait::onnx {

/// Appends those of `names` that are not outputs yet, and refers to them from then on. A name that
/// the main graph does not define is an InputError.
void add_outputs(GraphProto& graph, const std::vector<std::string>& names);

}  // namespace plait::onnx
