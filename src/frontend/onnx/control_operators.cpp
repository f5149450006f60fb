#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators control_operators() { return {}; }

}  // namespace plait::onnx
