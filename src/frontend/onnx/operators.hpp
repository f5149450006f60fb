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
  Results(Tensor only) : tensors{only} {}            // NOLINT(*-explicit-*)
  Results(Tensors all) : tensors(std::move(all)) {}  // NOLINT(*-explicit-*)

  Tensors tensors;
};

struct Operator {
  std::string_view name;
  Results (*import)(Node&);
};
using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators value_operators();
Operators movement_operators();
Operators reduction_operators();
Operators layer_operators();

}  // namespace plait::onnx
