// Recent results of the algebra of indices, which pricing and scheduling ask the same things over
// and over. For the IR's own use.
#pragma once

#include "ir/expr.hpp"

namespace plait::ir {

/// `work(op, args)`, which must depend on nothing else but the facts. Some operand is no literal.
Expr remembered(Op op, const Exprs& args, Expr (*work)(Op, const Exprs&));

/// Called when a context ends, since another's expressions may then have the same addresses.
void forget_results();

}  // namespace plait::ir
