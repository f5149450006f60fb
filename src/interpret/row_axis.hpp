// Which axis to take a row at a time. The choice changes only speed, and the order of sums.
#pragma once

#include "interpret/formula.hpp"
#include "ir/expr.hpp"

namespace plait::interpret {

/// The candidate along which `formula` is quickest to evaluate: a long one, whose reads are close
/// together. The last wins a tie. Undefined if none has two values.
ir::Expr best_row_axis(ir::Expr formula, const ir::Exprs& candidates,
                       const Environment& environment);

}  // namespace plait::interpret
