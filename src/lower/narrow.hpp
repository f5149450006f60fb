// Conversions to and from the narrow element types, as formulas on their bits that do not branch.
#pragma once

#include "ir/expr.hpp"
#include "target/cpu.hpp"

namespace plait::lower {

/// The same value as a Cast. The only casts of narrow types that remain are those of f16 that the
/// processor has instructions for.
ir::Expr expand_cast(ir::Expr cast, const target::Cpu& cpu);

}  // namespace plait::lower
