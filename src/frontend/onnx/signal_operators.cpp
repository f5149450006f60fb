#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators signal_operators() { return {}; }

}  // namespace plait::onnx
