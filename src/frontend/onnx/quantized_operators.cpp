#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators quantized_operators() { return {}; }

}  // namespace plait::onnx
