// An operand of a scatter or a scan, which is in memory or else is computed as it is wanted.
#pragma once

#include "ir/graph.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule {

struct Elements {
  /// A pointer; or a formula over the axis of `tensor`, which is read a scalar at a time.
  ir::Expr source;
  ir::Tensor tensor;

  ir::Expr at(ir::Expr position, ir::Expr active = ir::boolean(true)) const {
    if (source.type().is_pointer()) return load(source, position, active, 0);
    return substitute(source, tensor.axes(), {position});
  }
};

}  // namespace plait::schedule
