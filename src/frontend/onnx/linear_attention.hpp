// LinearAttention: a recurrence whose state is one matrix from keys to values for each head.
#pragma once

#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

Results linear_attention(Node& node);

}  // namespace plait::onnx
