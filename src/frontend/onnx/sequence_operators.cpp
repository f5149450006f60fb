#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators sequence_operators() { return {}; }

}  // namespace plait::onnx
