// What a graph asks of its inputs, and a trial of some against that which does not run the model.
#pragma once

#include <unordered_set>

#include "driver/sample/choices.hpp"

namespace plait::driver {

struct Verdict {
  enum class Unmet : uint8_t {
    Need,  ///< A fact or a checked index: a run would fail.
    /// A run would go through, but not as the model's author meant: a size is not what its name
    /// says, an axis of 1 is broadcast, or a window fits nowhere.
    Wish,
    Nothing,
  };

  Unmet unmet = Unmet::Nothing;
  /// How many of that kind were met before it.
  int position = 0;
  /// What would have had to hold. Undefined if an element was at fault.
  ir::Expr condition;

  bool is_better_than(const Verdict& other) const {
    return std::pair(unmet, position) > std::pair(other.unmet, other.position);
  }
};

class Requirements {
 public:
  explicit Requirements(const ir::Graph& graph);

  /// Follows the branches that would be taken, and computes the indices and sizes that come from no
  /// sum of floats. It passes over whatever depends on more than that, and over loops.
  Verdict judge(const Choices& choices);
  /// It will count as met.
  void waive(ir::Expr wish) { waived_.insert(wish); }
  /// Of all trials so far, in elements computed or their like.
  int64_t work() const { return work_; }

 private:
  class Trial;
  /// Of one graph, without those of its bodies.
  struct Lists {
    ir::Exprs facts;
    ir::Exprs wishes;
    /// The tensors that check indices, and a result of each size read and branch.
    std::vector<ir::Tensor> steps;
  };
  void list(const ir::Graph& graph);

  const ir::Graph& graph_;
  std::unordered_map<const ir::Graph*, Lists> lists_;
  std::unordered_set<ir::Expr> waived_;
  int64_t work_ = 0;
};

}  // namespace plait::driver
