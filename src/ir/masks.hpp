// What a CPU kernel can call on a vector of bools, or on one bool as its only lane.
#pragma once

#include <string_view>

#include "ir/expr.hpp"

namespace plait::ir {

inline constexpr std::string_view kCountLanes = "count_lanes";
inline constexpr std::string_view kListLanes = "list_lanes";

/// The number of lanes that hold, as an index.
inline Expr count_lanes(Context& context, Expr mask) {
  return call(context, kIndex, std::string(kCountLanes), {mask});
}

/// Likewise, and writes `first + lane` for each of them to consecutive i32 elements at `to`. It may
/// change as many elements as there are lanes.
inline Expr list_lanes(Expr to, Expr first, Expr mask) {
  return call(*to.context(), kIndex, std::string(kListLanes), {to, cast(DType::I32, first), mask});
}

}  // namespace plait::ir
