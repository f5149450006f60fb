#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Operators indexed_operators() { return {}; }

}  // namespace plait::onnx
