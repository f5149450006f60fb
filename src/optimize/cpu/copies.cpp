#include "optimize/cpu/copies.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/values.hpp"

namespace plait::optimize {

using namespace ir;

bool is_worth_repeating(Tensor tensor) {
  if (is_cut_short(tensor)) return true;
  const Expr source = light_source(tensor);
  return source.defined() && is_plain_read(source) && !is_reduction(tensor_of(source));
}

Expr source_of(const Contraction& c) {
  return is_worth_repeating(tensor_of(c.b)) ? expand_read(c.b) : c.b;
}

Tensor Copies::make(const Exprs& axes, Expr body, const Label& its_label) {
  const Tensor made = define_over(context_, axes, body, its_label);
  std::vector<Tensor>& twins = made_[made.body()];
  const auto twin = std::ranges::find(twins, made.shape(), &Tensor::shape);
  return twin != twins.end() ? *twin : twins.emplace_back(made);
}

Expr Copies::in_panels(const Contraction& c, const Exprs& depth, Expr value, int width,
                       const Exprs& inside) {
  const Expr columns = extent_of(c.column);
  const Expr panel = context_.axis(ceil_div(columns, width));
  const Expr lane = context_.axis(width);
  const Expr source = source_of(c);
  const auto arranged = [&](Expr outer, Expr inner) {
    Exprs indices = filtered(c.batch, [&](Expr axis) { return depends_on(source, axis); });
    indices.push_back(outer);
    append(indices, depth);
    indices.push_back(inner);
    append(indices, inside);
    return indices;
  };
  const Expr column = panel * width + lane;
  const Expr element = guard_reads(substitute(value, {{c.column, column}}), column < columns);
  return make(arranged(panel, lane), element)(arranged(c.column / width, c.column % width));
}

}  // namespace plait::optimize
