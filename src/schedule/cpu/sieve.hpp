// Finds the positions that pass a test, by vectors and without a branch.
#pragma once

#include <functional>

#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

/// The most positions that are sieved at once.
inline constexpr int64_t kSieveBatch = 512;

/// Gives the bools of a vector of positions. It loads only where they are active.
using Test = std::function<ir::Expr(ir::Expr positions, ir::Expr active)>;

/// The positions of a batch that passed, in order.
struct Sieved {
  ir::Expr count;
  ir::Expr first;
  ir::Expr offsets;

  ir::Expr position(ir::Expr nth, ir::Expr active = ir::boolean(true)) const {
    return first + cast(ir::kIndex, load(offsets, nth, active, 0));
  }
};

/// Tests a batch from the start of `rest`, whose `begin` is a variable that then moves past it.
/// `keys` is the array that the test reads.
Sieved sieve(Writer& out, Interval rest, ir::Expr keys, const Test& passes);

/// How many positions of the range pass.
ir::Expr count_passing(Writer& out, Interval range, ir::Expr keys, const Test& passes);

}  // namespace plait::schedule
