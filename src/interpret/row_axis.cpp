#include "interpret/row_axis.hpp"

#include <algorithm>
#include <cmath>

#include "interpret/term.hpp"
#include "ir/traverse.hpp"

namespace plait::interpret {
namespace {

// Rough costs, in nanoseconds.
constexpr double kPerRow = 100;
constexpr double kPerLaneReadAlone = 10;
constexpr double kPerDoublingOfStride = 0.125;

/// What a read costs for each value of `axis`.
double cost_of_read(ir::Expr read, ir::Expr axis, const Environment& environment) {
  if (ir::depends_on(ir::guard_of(read), axis)) return kPerLaneReadAlone;
  const std::vector<int64_t>& shape = environment.arrays.at(ir::tensor_of(read)).shape();
  const ir::Exprs subscripts = ir::indices_of(read);
  double stride = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    stride = stride * static_cast<double>(shape[i]) + (ir::depends_on(subscripts[i], axis) ? 1 : 0);
  }
  return kPerDoublingOfStride * std::log2(1 + stride);
}

}  // namespace

ir::Expr best_row_axis(ir::Expr formula, const ir::Exprs& candidates,
                       const Environment& environment) {
  const ir::Exprs reads = ir::find_all(formula, ir::Op::Read);
  ir::Expr best;
  double lowest_cost = INFINITY;
  for (const ir::Expr axis : candidates) {
    const int64_t length = std::min(value_of(ir::extent_of(axis), environment), kLongestRow);
    if (length <= 1) continue;
    double cost = kPerRow / static_cast<double>(length);
    for (const ir::Expr read : reads) cost += cost_of_read(read, axis, environment);
    if (cost <= lowest_cost) {
      best = axis;
      lowest_cost = cost;
    }
  }
  return best;
}

}  // namespace plait::interpret
