// Some independent tuples being folded, each in vector variables of its own.
#pragma once

#include <functional>
#include <vector>

#include "ir/graph.hpp"
#include "schedule/nest.hpp"

namespace plait::schedule {

/// A float sum starts afresh after this many steps, which keeps its rounding error in bounds.
inline constexpr int64_t kSumBlock = 256;

class Accumulators {
 public:
  Accumulators(ir::Block& block, const ir::Reduction& reduction, int chains, int lanes);

  int chains() const { return static_cast<int>(vars_.size() / width()); }
  ir::Expr result(int chain) const { return tuple(chain)[reduction_.result]; }
  /// The tuples of all the chains, in order.
  const ir::Exprs& results() const { return vars_; }

  /// Folds a tuple into each of the first chains.
  void add(ir::Block& block, const ir::Exprs& tuples) const;

  /// Runs `fold` over a loop that takes `step` values at a time: in blocks, if it is a long sum.
  void over(ir::Block& block, const Loop& loop, int64_t step,
            const std::function<void(ir::Block&, const Loop&, const Accumulators&)>& fold) const;

  /// All chains and all lanes, folded into one tuple of scalars.
  ir::Exprs total(ir::Block& block) const;
  /// The lanes of each chain, folded into one lane of a tuple. The chains fit in a vector.
  ir::Exprs totals(ir::Block& block) const;

 private:
  ir::Exprs fold_lanes(ir::Block& block, std::vector<ir::Exprs> tuples) const;

  size_t width() const { return reduction_.identity.size(); }
  ir::Exprs tuple(int chain) const { return slice(vars_, chain); }
  ir::Exprs slice(const ir::Exprs& tuples, int chain) const;

  const ir::Reduction& reduction_;
  int lanes_;
  ir::Exprs vars_;
};

}  // namespace plait::schedule
