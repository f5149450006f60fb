// A graph as loop trees, before anything is known of where its tensors live.
#pragma once

#include <unordered_map>
#include <vector>

#include "ir/function.hpp"
#include "ir/graph.hpp"

namespace plait::ir {

struct ScheduledKernel {
  /// Host code: a tree of size conditions, with a Device region at each leaf.
  Block body;
  /// The tensors that it leaves in memory.
  std::vector<Tensor> results;
};

struct Schedule {
  Graph graph;
  /// The variable that stands for each input, weight and result.
  std::unordered_map<Tensor, Expr> pointers;
  std::vector<ScheduledKernel> kernels;
  /// The functions that the kernels call.
  std::vector<Function> shared;
};

}  // namespace plait::ir
