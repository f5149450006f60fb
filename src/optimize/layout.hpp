#pragma once

#include <functional>
#include <optional>
#include <string>

#include "ir/contraction.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

/// The best way to see `body` as a contraction, if register tiles would pay for packing its `b`.
/// A constant operand is preferred as `b`, since it is packed once and for all.
std::optional<ir::Contraction> best_contraction(ir::Expr body, const ir::Exprs& axes);
/// Why a product has none, as a clause for the user. Empty if `body` is no product, or if it uses
/// no element twice, which leaves tiles nothing to gain.
std::string why_no_contraction(ir::Expr body, const ir::Exprs& axes);

/// `axes`, from the one that moves a read furthest in memory to the one that moves it least. An
/// axis that the read ignores stays behind the one that it follows now.
ir::Exprs in_memory_order(const ir::Exprs& axes, ir::Expr read);

/// Columns last for a contraction; otherwise as its main operand lies.
ir::Exprs preferred_order(const Draft& draft);
/// `is_pinned`: it is a map that the caller sees, so any other order of its axes costs a copy.
using AxisOrder = std::function<ir::Exprs(ir::Tensor original, Draft& draft, bool is_pinned)>;
/// Gives each formula the axes that `order_of` returns, and each reduction the order of its reads.
ir::Graph arrange_axes(const ir::Graph& graph, const AxisOrder& order_of);

/// The same read, of a copy in which the subscript `axis` is the last. `make` defines the copy.
ir::Expr with_axis_last(
    ir::Expr original, ir::Expr axis,
    const std::function<ir::Tensor(const ir::Exprs& axes, ir::Expr body)>& make);

}  // namespace plait::optimize
