// Conversions to and from the narrow element types, as formulas on their bits that do not branch.
#pragma once

#include <vector>

#include "ir/expr.hpp"

namespace plait::lower {

/// The same value as a Cast. The only casts of narrow types that remain are those of the
/// `native` floats: from them, and to them from types that an f32 holds exactly.
ir::Expr expand_cast(ir::Expr cast, const std::vector<DType>& native);

}  // namespace plait::lower
