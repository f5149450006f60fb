#pragma once

#include <optional>
#include <string>

#include "ir/contraction.hpp"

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

}  // namespace plait::optimize
