// The algebra of indices is exact, so its proofs hold only where no sum or product overflows. These
// prove that none does, or give the conditions on sizes for a program to check.
#pragma once

#include "ir/graph.hpp"

namespace plait::ir {

/// Whether its range shows that an index is within 2^62 of 0.
bool is_bounded(Expr index);
/// Whether it holds a value that was converted to an index, and that may be any i64.
bool holds_unbounded_value(Expr e);
/// Whether it is a sum or a product of indices that elements of tensors could make overflow.
bool may_overflow_on_data(Expr e);

/// An operation on i64 values that are all indices or literals, done on the indices; or nothing.
/// The two agree unless the result overflows.
Expr on_indices(Op op, const Exprs& args);
/// `e`, in which what looks like arithmetic on sizes and positions is done on indices, even where
/// that is not proved to fit. It becomes a fact that it does. Hashes and the like still wrap.
Expr with_size_arithmetic(Expr e);

/// Conditions on sizes under which each is at most 2^48, and nothing overflows that the graph, less
/// its bodies, computes from sizes and positions. They are in f64, and lean on no fact.
Exprs conditions_against_overflow(const Graph& graph);

}  // namespace plait::ir
