#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators vision_operators() { return {}; }

}  // namespace plait::onnx
