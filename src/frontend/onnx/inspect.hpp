#pragma once

#include "frontend/onnx/import.hpp"
#include "plait/inspect.hpp"

namespace plait::onnx {

/// It reads no tensor's elements, so an outline will do.
Inspection inspect(const Source& source);

}  // namespace plait::onnx
