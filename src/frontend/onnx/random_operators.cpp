#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators random_operators() { return {}; }

}  // namespace plait::onnx
