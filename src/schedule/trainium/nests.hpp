// A kernel's formula, rearranged into the few long axes that tiles want.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "fuse/trainium/formula.hpp"

namespace plait::schedule::tile {

/// Part of a result: its element at `position` is `value`, for all values of the axes.
struct Nest {
  ir::Exprs axes;
  ir::Expr value;
  ir::Expr position;
};

/// Cuts axes where a guard changes, so that pads and concatenations become plain copies; joins
/// neighbours that every read treats as one; and folds a lone axis over the partitions. The values
/// have only the operations that the engines have. With symbolic sizes, a nest may be empty.
std::vector<Nest> nests_of(const fuse::Formula& formula, int64_t partitions);

/// How the parts of a nest's value depend on its axes and on each other.
class Dependences {
 public:
  explicit Dependences(const Nest& nest);

  /// Those that no reduction inside it binds.
  const ir::Exprs& axes_of(ir::Expr e);
  /// A new variable that stands for a value with these axes.
  ir::Expr stand_in(ir::Type type, const ir::Exprs& axes);

  /// Whether just one operation needs it, so that one instruction may compute both.
  bool has_one_user(ir::Expr e) const { return !several_users_.contains(e); }
  /// Whether more than one of the loops along a row needs it.
  bool is_shared(ir::Expr e) const { return shared_.contains(e); }
  /// Inner ones first.
  const ir::Exprs& reductions() const { return reductions_; }
  const ir::Exprs& reduced_axes() const { return reduced_; }
  /// The axes that products sum over.
  const ir::Exprs& depth_axes() const { return depth_; }

 private:
  void claim(ir::Expr e, int loop, std::unordered_map<ir::Expr, int>& owners);

  std::unordered_map<ir::Expr, ir::Exprs> axes_;
  std::unordered_set<ir::Expr> several_users_;
  std::unordered_set<ir::Expr> shared_;
  ir::Exprs reductions_;
  ir::Exprs reduced_;
  ir::Exprs depth_;
};

/// For a comparison of indices, what is not negative where it holds; or 0, for an equality.
ir::Expr margin_of(ir::Expr comparison);

}  // namespace plait::schedule::tile
