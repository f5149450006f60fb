// From the inputs that a model declares, and a call if there is one, to the graph's input tensors.
#pragma once

#include "frontend/onnx/environment.hpp"

namespace plait::onnx {

using NamedData = std::vector<std::pair<std::string_view, Datum>>;

/// Adds the tensors to `imported`. An input that has an initializer is left out, unless the call
/// gives it.
NamedData import_inputs(const GraphProto& graph, const ImportOptions& options,
                        Assumptions& assumptions, Imported& imported);

Signature signature_of(const GraphProto& graph, const std::map<std::string, int64_t>& dims);

}  // namespace plait::onnx
