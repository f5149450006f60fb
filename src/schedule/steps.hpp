// What every scheduler does alike: it goes through a plan's regions, and names their tensors.
#pragma once

#include <functional>

#include "fuse/kernel.hpp"
#include "ir/schedule.hpp"

namespace plait::schedule {

/// The variable that stands for a tensor in memory.
using PointerOf = std::function<ir::Expr(ir::Tensor)>;

/// Each gives host code: Device regions, with any size conditions and Global allocations that they
/// need. The regions' numbers are filled in later.
struct KernelSchedulers {
  std::function<ir::Block(const fuse::Kernel&, const PointerOf&)> formulas;
  /// For a scatter, a scan or a sort, with the pointers of its operands and results. A scatter's
  /// first result is its base, updated in place.
  std::function<ir::Block(const ir::Operation&, const ir::Exprs& operands,
                          const ir::Exprs& results)>
      indexed;
  /// Optional: Step::is_small, from a loop's body. It may give the body's steps a `resident` form.
  std::function<ir::Expr(const fuse::Plan&, ir::Region&, const PointerOf&)> is_small;
};

ir::Schedule schedule_steps(const fuse::Plan& plan, const KernelSchedulers& schedulers);

}  // namespace plait::schedule
