// What the files of the domain com.microsoft share. ONNX Runtime's optimizer, quantizers and model
// builders write these operators, and where their schemas are silent, its CPU results decide.
#pragma once

#include <optional>
#include <string_view>

#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

/// Parts of microsoft_operators(), which gives them their domain.
Operators microsoft_attention_operators();
Operators microsoft_grouped_attention_operators();
Operators microsoft_expert_operators();
Operators microsoft_quantized_operators();
Operators microsoft_recurrent_operators();
/// It is with the other recurrent layers.
Results dynamic_quantize_lstm(Node& node);

/// `x` plus an optional input with one element for each position of its last axis.
Tensor with_bias(Node& node, size_t position, Tensor x);
/// An attribute from 1 to 2^31 - 1.
int64_t positive_integer(Node& node, std::string_view name, std::optional<int64_t> fallback = {});
/// An attribute that is 2, 4 or 8.
int64_t code_bits(Node& node, std::string_view name, int64_t fallback = 4);
/// The zero point of unsigned codes that come without one.
Tensor middle_code(ir::Context& context, int64_t bits);

/// Undefined for the usual one, which an attribute of 0 asks for.
Expr attention_scale(Node& node);
/// A bias on the scores, if there is one, may be shared by samples or heads, but covers every key.
void check_attention_bias(Tensor bias, Tensor q, Expr keys);

/// Each throws an UnsupportedError if the node uses the option.
void refuse_input(const Node& node, size_t position, std::string_view name);
void refuse_attribute(Node& node, std::string_view name);

}  // namespace plait::onnx
