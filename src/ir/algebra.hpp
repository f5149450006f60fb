// Questions about index expressions. Every answer is safe: "unknown" is always a possible one.
#pragma once

#include <optional>

#include "ir/expr.hpp"

namespace plait::ir {

/// Constant bounds on an index.
Range range_of(Expr index);

/// Whether the condition is certain to hold. (Conditions are decided as they are built.)
inline bool proves(Expr condition) { return condition.is_true(); }

/// `a / b` if polynomial division leaves no remainder: 384 * n * s over 32 * n * s is 12. Unlike
/// FloorDiv, this does not care that `b` might be 0.
std::optional<Expr> exact_quotient(Expr a, Expr b);

/// `stride * var + offset`, where neither part depends on `var`.
struct Linear {
  Expr stride;
  Expr offset;
};
std::optional<Linear> linear_in(Expr index, Expr var);

/// The value of a size when each symbol has the value given for it. A variable of a function
/// counts as its upper bound.
int64_t value_of(Expr size, const std::function<int64_t(Expr symbol)>& symbol_value);
/// The value of a size when each symbol has its hint.
int64_t hinted(Expr size);

/// The operands of a chain of Ands; none for `true`.
Exprs conjuncts(Expr condition);

}  // namespace plait::ir
