#include "frontend/onnx/operators.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/ml.hpp"
#include "ops/movement.hpp"

namespace plait::onnx {

const Operators& all_operators() {
  static const Operators kTable = [] {
    Operators table;
    for (const auto family :
         {elementwise_operators, value_operators,        movement_operators,   reduction_operators,
          layer_operators,       attention_operators,    indexed_operators,    signal_operators,
          vision_operators,      loss_operators,         random_operators,     control_operators,
          sequence_operators,    recurrent_operators,    quantized_operators,  microsoft_operators,
          text_operators,        other_domain_operators, ml_feature_operators, ml_model_operators,
          ml_tree_operators,     legacy_operators}) {
      append(table, family());
    }
    return table;
  }();
  return kTable;
}

Results as_standard(std::string_view name, Node& node) {
  const auto found = std::ranges::find_if(
      all_operators(), [&](const Operator& op) { return op.name == name && op.domain.empty(); });
  return found->import(node);
}

Tensor transposed_if(Node& node, std::string_view attribute, Tensor x) {
  if (node.integer(attribute, 0) == 0 || x.rank() < 2) return x;
  return ops::move_axis(x, x.rank() - 1, x.rank() - 2);
}

DType stash_type_of(Node& node) {
  const DType dtype = dtype_of(node.integer("stash_type", 1));
  if (!is_float(dtype)) fail<ModelError>("`stash_type` must be a float, but is {}", name_of(dtype));
  return dtype;
}

}  // namespace plait::onnx
