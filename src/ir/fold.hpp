// What each elementwise operation does to literals.
#pragma once

#include "ir/expr.hpp"

namespace plait::ir {

/// `args` are literals of the types that `op` takes.
Expr fold(Op op, const Exprs& args);
Expr fold_cast(Type type, Expr value);
Expr fold_bitcast(DType dtype, Expr value);

}  // namespace plait::ir
