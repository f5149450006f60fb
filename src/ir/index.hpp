// The algebra of indices. For the IR's own use: everything else reaches it through `apply`.
#pragma once

#include "ir/expr.hpp"
#include "ir/polynomial.hpp"

namespace plait::ir {

bool is_index_op(Op op);
/// Whether it is a literal so large that moving terms across it could overflow.
bool is_extreme(Expr e);
Expr apply_to_indices(Op op, const Exprs& args);

/// Whether `p >= 0` can be shown from the bounds of its atoms.
bool proves_not_negative(const Polynomial& p);

}  // namespace plait::ir
