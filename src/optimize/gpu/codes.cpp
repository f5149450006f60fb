// A product's operands reach it through registers, where a weight can be made from its code for a
// few instructions. Codes lie with the sum's axes last: threads that share a row then read
// neighbouring words, and bytes need no transposing on their way to a matrix instruction.
#include <algorithm>
#include <map>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/contraction.hpp"
#include "ir/traverse.hpp"
#include "optimize/encoding.hpp"
#include "optimize/gpu/passes.hpp"
#include "optimize/grouping.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// A read of a copy of `value`, over those of the axes that it needs.
Expr stored(Expr value, const Exprs& axes, const Label& label) {
  const Exprs used = filtered(axes, [&](Expr axis) { return depends_on(value, axis); });
  return used.empty() ? value : define_over(*value.context(), used, value, label)(used);
}

/// A code, from its place in a word or a byte.
Expr stored_code(const Encoding& encoding, Exprs others, const Exprs& summed, const Label& label) {
  const Expr code = encoding.codes.value;
  const int bits = bit_width(encoding.dtype);
  if (bits == 8) {
    append(others, summed);
    return stored(cast(encoding.dtype, code), others, label);
  }
  const int size = bit_width(DType::U32) / bits;
  const Grouping groups(summed, summed.size(), size);
  append(others, groups.outer());
  const Expr term = flatten(summed, mapped(summed, extent_of));
  const Expr word = substitute(stored(groups.word(code, bits), others, label), groups.outer(),
                               Exprs(groups.outer().size(), term / size));
  return cast(DType::I8, field_of(word, term % size, bits, is_signed(encoding.dtype)));
}

/// The same element, over the tensor's axes. Undefined if it has no integer codes.
Expr decoded(Tensor weights, const Exprs& summed) {
  const auto encoding = find_encoding(weights(weights.axes()), summed.back());
  if (!encoding || is_float(encoding->dtype)) return {};
  const Label label{.origins = weights.label().origins};
  Exprs order = filtered(weights.axes(), [&](Expr axis) { return !contains(summed, axis); });
  const Expr code = stored_code(*encoding, order, summed, label);
  append(order, summed);
  Substitution parts{{encoding->codes.var, cast(encoding->codes.var.type(), code)}};
  for (const Part& part : encoding->parameters) parts[part.var] = stored(part.value, order, label);
  return substitute(encoding->formula, parts);
}

/// The axes of a read's tensor that a sum moves along, in the sum's order.
Exprs summed_axes(Expr read, const Exprs& depth) {
  const Exprs indices = indices_of(read);
  Exprs summed;
  for (const Expr step : depth) {
    for (size_t dim = 0; dim < indices.size(); ++dim) {
      if (depends_on(indices[dim], step)) add_unique(summed, tensor_of(read).axes()[dim]);
    }
  }
  return summed;
}

}  // namespace

Graph keep_codes(const Graph& graph) {
  std::map<std::pair<int, std::vector<int>>, Expr> formulas;
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    const auto product = draft.body.defined() ? as_product(draft.body) : std::nullopt;
    if (!product || original.is_constant()) return Tensor();
    draft.body = rewrite(draft.body, [&](Expr e) {
      if (!is_plain_read(e) || !tensor_of(e).is_constant()) return e;
      const Tensor weights = tensor_of(e);
      const Exprs summed = summed_axes(e, product->depth);
      if (summed.empty()) return e;
      const auto [formula, is_new] =
          formulas.try_emplace({weights.id(), mapped(summed, std::mem_fn(&Expr::id))});
      if (is_new) formula->second = decoded(weights, summed);
      return formula->second.defined() ? substitute(formula->second, weights.axes(), indices_of(e))
                                       : e;
    });
    return Tensor();
  });
}

}  // namespace plait::optimize
