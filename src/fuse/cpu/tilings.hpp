// A CPU's solution. The last stage's axes are cut into tiles, and within a tile every other stage
// is computed over its spans.
#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// One leaf of a kernel's size conditions.
struct SizeCase {
  /// It runs if this holds and no earlier case's condition does. The last one's is `true`.
  ir::Expr condition;
  target::Tiling tiling;
  ir::Exprs ones;  ///< The symbols that the condition makes 1.
};

struct Tilings : Solution {
  std::vector<SizeCase> cases;

  explicit Tilings(std::vector<SizeCase> cases) : cases(std::move(cases)) {}
  std::string text(const Kernel& kernel) const override;
  void verify(const Kernel& kernel) const override;
  std::string why_untiled(const Kernel& kernel, ir::Tensor product) const override;
};

}  // namespace plait::fuse
