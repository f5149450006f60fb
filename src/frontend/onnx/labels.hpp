// A classifier's strings and maps never enter the graph. Where they only pass from node to node and
// on to the model's outputs, numbers take their place, and the signature says what those mean.
#pragma once

#include "frontend/onnx/proto.hpp"
#include "plait/labels.hpp"

namespace plait::onnx {

/// What a ZipMap has in place of its labels, once they have been taken: their number.
inline constexpr std::string_view kLabelledColumns = "__labelled_columns";

/// It leaves any other strings and maps, for importing to refuse.
NamedLabels take_labels(GraphProto& graph);

}  // namespace plait::onnx
