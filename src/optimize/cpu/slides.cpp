#include "optimize/cpu/slides.hpp"

#include <algorithm>

#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::optimize {

using namespace ir;

std::vector<Slide> slides_of(const Product& product) {
  const Exprs indices = indices_of(product.a);
  const auto only_subscript_with = [&](Expr axis) {
    const auto has_it = [&](Expr index) { return depends_on(index, axis); };
    return std::ranges::count_if(indices, has_it) == 1 ? *std::ranges::find_if(indices, has_it)
                                                       : Expr();
  };
  std::vector<Slide> slides;
  for (Expr row : product.rows) {
    const Expr index = only_subscript_with(row);
    for (Expr tap : product.depth) {
      if (!index.defined() || only_subscript_with(tap) != index || !extent_of(tap).is_literal())
        continue;
      const auto line = linear_in(index, tap);
      if (line && line->offset == row && line->stride.integer().value_or(0) > 0)
        slides.push_back({row, tap, line->stride.bits()});
    }
  }
  return slides;
}

}  // namespace plait::optimize
