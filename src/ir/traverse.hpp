// Walking and rebuilding expressions. Shared subexpressions are visited once.
#pragma once

#include <functional>
#include <unordered_map>

#include "ir/expr.hpp"

namespace plait::ir {

/// The distinct subexpressions of `roots` other than literals, operands first.
Exprs subexpressions(const Exprs& roots);
/// Those of them with the given operation.
Exprs find_all(Expr root, Op op);
bool depends_on(Expr e, Expr part);
bool depends_on_any(Expr e, const Exprs& parts);
/// The variables of `e` that no reduction inside it binds, in order of first use.
Exprs free_vars(Expr e);

/// Roughly, the vector instructions that evaluating `e` takes, subscripts aside.
int cost_of(Expr e);

/// The same operation on other operands, simplified.
Expr with_args(Expr e, Exprs args);

/// Rebuilds `root` from the leaves up. `rule` sees each subexpression but the literals, with its
/// operands already replaced, and returns what is to stand for it.
Expr rewrite(Expr root, const std::function<Expr(Expr)>& rule);

using Substitution = std::unordered_map<Expr, Expr>;
/// Replaces subexpressions, all at once.
Expr substitute(Expr root, const Substitution& substitution);
Expr substitute(Expr root, const Exprs& from, const Exprs& to);

/// Rebuilds `e`, so that it benefits from the facts added since it was made.
Expr simplify(Expr e);

}  // namespace plait::ir
