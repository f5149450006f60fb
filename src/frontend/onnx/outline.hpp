#pragma once

#include <string>

#include "base/mapped_file.hpp"

namespace plait::onnx {

/// The serialised model without the elements of its larger tensors, which are not even read. It
/// still says what the model declares, and where its external data is. Of a file that is no
/// protobuf, it is just the start, from which `parse_model` can tell what that is instead.
std::string outline_of(const OpenFile& file);

}  // namespace plait::onnx
