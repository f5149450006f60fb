#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators recurrent_operators() { return {}; }

}  // namespace plait::onnx
