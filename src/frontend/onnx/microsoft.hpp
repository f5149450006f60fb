// What the files of the domain com.microsoft share. ONNX Runtime's optimizer, quantizers and model
// builders write these operators, and where their schemas are silent, its CPU results decide.
#pragma once

#include <string_view>

#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

/// Parts of microsoft_operators(), which gives them their domain.
Operators microsoft_attention_operators();
Operators microsoft_quantized_operators();
/// It is with the other recurrent layers.
Results dynamic_quantize_lstm(Node& node);

/// `x` plus an optional input with one element for each position of its last axis.
Tensor with_bias(Node& node, size_t position, Tensor x);
/// Each throws an UnsupportedError if the node uses the option.
void refuse_input(const Node& node, size_t position, std::string_view name);
void refuse_attribute(Node& node, std::string_view name);

}  // namespace plait::onnx
