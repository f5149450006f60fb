// Ranges, followed through a kernel. A reduction needs only the terms in its range, so the
// temporaries that it reads need only those elements, and so on backwards: under a causal mask, a
// tile of queries computes no score, exponential or product beyond its last key.
#pragma once

#include <unordered_map>

#include "fuse/kernel.hpp"
#include "ir/ranges.hpp"
#include "ir/traverse.hpp"
#include "schedule/nest.hpp"

namespace plait::schedule {

class Ranges {
 public:
  explicit Ranges(const std::vector<fuse::Stage>& stages);

  /// Cuts a stage's loops, which are over its own axes, down to what is needed of them. Returns as
  /// much for each axis that it reduces over and that has a range.
  Loops narrow(ir::Block& block, ir::Tensor stage, Loops& loops,
               const std::function<ir::Expr(ir::Expr)>& with_loads) const;

 private:
  /// By axis. They are in terms of a stage's own axes, and of others that may take any value.
  using ByAxis = std::unordered_map<ir::Expr, ir::Interval>;

  void add_range_of_terms(const fuse::Stage& stage);
  void need_whole(ir::Tensor tensor);
  void pass_on(ir::Expr read, ir::Tensor reader);
  std::optional<ir::Interval> needed_by(ir::Expr read, int dim, ir::Tensor reader) const;
  ir::Interval for_producer(const ir::Interval& interval, ir::Expr read);
  bool is_temporary(ir::Tensor tensor) const;
  bool is_known_to(const fuse::Stage& stage, const ir::Interval& interval) const;

  const std::vector<fuse::Stage>& stages_;
  std::unordered_map<ir::Tensor, ByAxis> needed_;
  ir::Substitution strangers_;  ///< For a reader's axes, of which its producer knows nothing.
};

}  // namespace plait::schedule
