#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators microsoft_operators() { return {}; }

}  // namespace plait::onnx
