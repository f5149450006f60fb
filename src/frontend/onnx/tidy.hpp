// Putting right what converters leave loose in a file, as ONNX Runtime does when it loads one.
#pragma once

#include <string_view>
#include <vector>

#include "frontend/onnx/proto.hpp"

namespace plait::onnx {

/// In every graph and function: orders the nodes so that each follows those that it reads, and
/// keeps only the last of the constants that share a name. A body's initializers are no longer
/// among its inputs. Nodes that are in order already stay so.
void tidy(ModelProto& model);

/// Its inputs, and what its subgraphs read from outside themselves. A name may come twice.
std::vector<std::string_view> names_read_by(const NodeProto& node);

}  // namespace plait::onnx
