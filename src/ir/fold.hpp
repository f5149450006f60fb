// What each elementwise operation does to literals.
#pragma once

#include "ir/expr.hpp"

namespace plait::ir {

/// `args` are literals of the types that `op` takes.
Expr fold(Op op, const Exprs& args);
/// As `fold_cast`, except that a narrow float keeps the precision that it is carried in.
Expr fold_literal(Type type, Expr value);
Expr fold_cast(Type type, Expr value);
Expr fold_bitcast(DType dtype, Expr value);

/// The bits that an array holds for a literal, in the low bytes of the result.
uint64_t stored_bits(Expr literal);

}  // namespace plait::ir
