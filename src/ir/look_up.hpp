// What a CPU kernel knows of a subscript that comes from data.
#pragma once

#include <string_view>

#include "ir/expr.hpp"

namespace plait::ir {

inline constexpr std::string_view kInRow = "in_row";

/// `position` itself, as a term of a load's index. It says that the other terms give the start of
/// `length` elements, all of which may be read, and that the position is among them.
inline Expr in_row(Expr position, int64_t length) {
  return call(*position.context(), position.type(), std::string(kInRow), {position, length});
}
inline bool is_in_row(Expr e) { return e.op() == Op::Call && e.name() == kInRow; }

}  // namespace plait::ir
