// The parts of a softmax, recognised by their algebra.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace plait::ir {

/// Whether `e` is an unguarded read of a formula that is not a reduction.
bool reads_map(Expr e);

/// Whether `read` is of a tensor that folds `value` over `key` with `op`.
bool is_fold_of(Expr read, Op op, Expr value, Expr key);

/// `exp(score - top)`, where `top` reads the largest score over the key.
struct Power {
  Expr score;
  Expr top;
};
/// `e` is that formula, or a read of it.
std::optional<Power> match_power(Expr e, Expr key);

/// What is left of `e` when reads of formulas without reductions are expanded for as long as they
/// lead only through casts; and those casts, innermost first.
struct Uncast {
  Expr value;
  std::vector<Type> casts;

  /// The same casts, of something else.
  Expr applied_to(Expr other) const;
};
Uncast under_casts(Expr e);

}  // namespace plait::ir
