#include "frontend/onnx/operators.hpp"

#include "base/support.hpp"

namespace plait::onnx {

const Operators& all_operators() {
  static const Operators kTable = [] {
    Operators table;
    for (const auto family :
         {elementwise_operators, value_operators, movement_operators, reduction_operators,
          layer_operators, indexed_operators, signal_operators, vision_operators, loss_operators,
          random_operators, control_operators, sequence_operators, recurrent_operators,
          quantized_operators, microsoft_operators, text_operators, other_domain_operators}) {
      append(table, family());
    }
    return table;
  }();
  return kTable;
}

}  // namespace plait::onnx
