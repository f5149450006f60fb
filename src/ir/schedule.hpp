// A graph as loop trees, before anything is known of where its tensors live.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/function.hpp"
#include "ir/operation.hpp"

namespace plait::ir {

struct Region;

/// A kernel, or else an operation that the host carries out.
struct Step {
  /// Host code: a tree of size conditions, with a Device region at each leaf.
  Block body;
  /// If it is in a small loop on a GPU: the same work, as suits one group.
  std::optional<Block> resident;
  /// The tensors that it leaves in memory.
  Tensors results;
  /// Those that it takes from memory.
  Tensors reads;
  /// Of those, the ones that it reads only where it is writing its one result, element for element.
  Tensors reads_in_step;
  /// Of those, the one that may serve as the result, unchanged; or undefined.
  Tensor copied;
  /// A later step's weight, which a CPU's threads fetch when they are idle from now on; or
  /// undefined.
  Tensor ahead;
  const Operation* control = nullptr;
  /// The bodies of a branch or a loop.
  std::vector<Region> regions;
  /// The sizes at which a loop is better run inside one kernel.
  Expr is_small = boolean(false);
};

struct Region {
  Graph graph;
  std::vector<Step> steps;
};

struct Schedule {
  Region main;
  /// The variable that stands for each input, weight and result. A tensor that is updated in place
  /// shares one with what it becomes.
  std::unordered_map<Tensor, Expr> pointers;
  /// The functions that the kernels call.
  std::vector<Function> shared;
  /// How many Device regions the steps have.
  int regions = 0;
};

/// The steps that are kernels, at any depth, in order.
inline void collect_kernels(const Region& region, std::vector<const Step*>& kernels) {
  for (const Step& step : region.steps) {
    if (step.control == nullptr) kernels.push_back(&step);
    for (const Region& inner : step.regions) collect_kernels(inner, kernels);
  }
}

}  // namespace plait::ir
