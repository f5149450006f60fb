#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators loss_operators() { return {}; }

}  // namespace plait::onnx
