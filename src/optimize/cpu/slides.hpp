// The windows in a product: subscripts of the form `row + dilation * tap`.
#pragma once

#include <vector>

#include "ir/product.hpp"

namespace plait::optimize {

/// An axis of the results, and the axis of the sum that slides along it.
struct Slide {
  ir::Expr axis;
  ir::Expr tap;
  int64_t dilation;

  ir::Expr subscript() const { return axis + tap * dilation; }
};

/// Those of the read `a`, in the order of its rows, on which nothing else in it depends.
std::vector<Slide> slides_of(const ir::Product& product);

}  // namespace plait::optimize
