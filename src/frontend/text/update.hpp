// `y[subscripts] += value`, as a scatter.
#pragma once

#include "frontend/text/formula.hpp"

namespace plait::text {

struct Update {
  const Node& target;
  std::string_view symbol;  ///< "=", "+=", "-=", "*=", "min=" or "max="
  const Node& value;
  /// The Read or Name that takes the previous values, if it is present.
  const Node& previous;
  std::span<const Node> ranges;
};

/// The target's new value, and the previous values if they are wanted.
std::vector<ir::Tensor> carry_out(const Update& update, Scope& scope, Formulas& formulas);

/// As ir::scatter. `previous` asks for those values as a second result.
std::vector<ir::Tensor> scatter_rows(ir::Tensor base, ir::Tensor rows, ir::Tensor values,
                                     ir::Expr width, std::optional<ir::Op> op, bool previous);

}  // namespace plait::text
