// The table of ONNX operators, one file to a family. An entry reads a node's inputs and attributes,
// in the form that the model's opset gives them, and calls on ops/.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "frontend/onnx/node.hpp"

namespace plait::onnx {

/// A node's outputs. The node may ask for only the first few.
struct Results {
  // NOLINTBEGIN(*-explicit-*)
  Results(Tensor only) : tensors{only} {}
  Results(Tensors all) : tensors(std::move(all)) {}
  Results(Data all) : data(std::move(all)) {}
  // NOLINTEND(*-explicit-*)

  Tensors tensors;
  Data data;  ///< Instead, where some may be sequences or absent.
};

struct Operator {
  std::string_view name;
  Results (*import)(Node&);
  /// For the page of operators: its limits, if it has any.
  std::string_view note = {};
  std::string_view domain = {};
};
using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators value_operators();
Operators movement_operators();
Operators reduction_operators();
Operators layer_operators();
Operators attention_operators();
Operators indexed_operators();
Operators signal_operators();
Operators vision_operators();
Operators loss_operators();
Operators random_operators();
Operators control_operators();
Operators sequence_operators();
Operators recurrent_operators();
Operators quantized_operators();
Operators microsoft_operators();
Operators text_operators();
Operators other_domain_operators();
Operators legacy_operators();

/// Every family.
const Operators& all_operators();
/// Operators as they were before they came to mean what they do in opset 7.
const Operators& early_forms();
/// What the standard operator of that name makes of the inputs and attributes that it knows.
Results as_standard(std::string_view name, Node& node);

// Attributes that several families have.

/// `x` with its last two axes exchanged, if it has two and the attribute is not 0.
Tensor transposed_if(Node& node, std::string_view attribute, Tensor x);
/// The type that the statistics are asked for in.
DType stash_type_of(Node& node);

}  // namespace plait::onnx
