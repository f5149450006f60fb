// Equal layers give kernels that differ only in which tensors they name. Whatever is worked out for
// one of those holds for the others.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "fuse/kernel.hpp"

namespace plait::fuse {

struct Form {
  /// The same for two lists of stages only if renaming tensors makes them equal.
  std::vector<int> key;
  /// The stages and their operands, in an order that corresponds wherever the keys are the same.
  ir::Tensors tensors;
};

class Likeness {
 public:
  /// The stages are formulas. Their spans do not count.
  Form form_of(const std::vector<Stage>& stages);

 private:
  int kind_of(ir::Tensor tensor);
  ir::Tensor stand_in(ir::Tensor operand, int position);

  std::unordered_map<ir::Tensor, int> kinds_;
  /// By formula over stand-ins, the first tensor of each kind.
  std::unordered_map<ir::Expr, ir::Tensors> by_formula_;
  std::map<std::vector<int64_t>, ir::Tensor> stand_ins_;
};

}  // namespace plait::fuse
