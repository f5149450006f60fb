// LinearAttention: a recurrence whose state is one matrix from keys to values for each head.
#pragma once

#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

/// How many heads each part has. Consecutive ones of a later part share one of an earlier.
struct LinearHeads {
  int64_t query = 0;
  int64_t key = 0;
  int64_t state = 0;
  int64_t output = 0;
};
/// The attributes of the standard operator.
LinearHeads standard_linear_heads(Node& node);
Results linear_attention_of(Node& node, const LinearHeads& heads);

}  // namespace plait::onnx
