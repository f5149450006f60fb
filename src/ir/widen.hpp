// Takes the arithmetic out of the narrow element types (see base/narrow.hpp).
#pragma once

#include "ir/graph.hpp"

namespace plait::ir {

/// Given a tensor and its formula in carrier types, returns the formula to use.
using Revision = std::function<Expr(Tensor original, Expr wide)>;

/// The same graph, with the same inputs and types of outputs, in which narrow values are only read,
/// selected, cast and bitcast. Scans, sorts and scatters that combine take their carrier types.
///
/// A narrow float is rounded where it is cast to or from another type (but not from a size), where
/// it is compared, sorted, rounded or divided with a remainder, and where it is an output or an
/// operand of a branch or a loop. Elements that are only moved keep their bits.
Graph widen(const Graph& graph, const Revision& revise = {});
/// Likewise, for a value that is made of sizes and literals.
Expr widen_value(Expr value);

/// Whether an operation takes narrow floats rounded, and not as they are carried.
bool rounds_operands(Expr e);

}  // namespace plait::ir
