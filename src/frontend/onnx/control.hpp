// Branches and loops over a model's values, which may be sequences or absent.
//
// The graph's own carry tensors of fixed rank. A sequence that changes its length is packed into
// such tensors. Where even that will not do, the condition or the number of trips is specialised
// on.
#pragma once

#include <functional>

#include "frontend/onnx/environment.hpp"

namespace plait::onnx {

/// One branch of the graph, on a bool that may read tensors. Throws ir::RankVaries as that does.
Data branch_on(Environment& environment, Expr condition, const std::function<Data()>& then,
               const std::function<Data()>& otherwise);
/// Likewise, but only one side is imported if the condition is known, or if their ranks differ.
Data choose(Environment& environment, Expr condition, const std::function<Data()>& then,
            const std::function<Data()>& otherwise);

struct Step {
  Data next;
  Tensors slices;  ///< To be stacked along a new first axis.
  Expr proceed = ir::boolean(true);
};

struct Repetition {
  /// An index that is not negative, and may read tensors.
  Expr trips;
  Data initial;
  /// It may be called any number of times.
  std::function<Step(Expr iteration, const Data& state)> body;
  /// The most trips that are worth unrolling.
  int64_t short_length = 1;
  /// The positions of the sequences that the body appends one tensor to, and does not otherwise
  /// use.
  std::vector<size_t> appended;
};

struct Repeated {
  Data last;
  Tensors stacks;
};
Repeated repeat(Environment& environment, const Repetition& loop);

}  // namespace plait::onnx
