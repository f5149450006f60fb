#include <algorithm>

#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "optimize/gpu/passes.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// The same read, of a copy in which the reduced axes are followed by the reader's last ones, if
/// neighbouring threads would then read neighbouring elements of every operand. With `depth_last`,
/// a product's reduced axes come last instead.
Expr rearranged(Expr constant, const Draft& reader, bool depth_last) {
  const Exprs others = filtered(reads_in(reader.body), [](Expr read) {
    return !tensor_of(read).is_constant() && tensor_of(read).rank() > 0;
  });
  const auto is_shared = [&](Expr axis) {
    return std::ranges::any_of(others, [&](Expr read) { return depends_on(read, axis); });
  };
  const Expr last = reader.axes.back();
  const bool suits = std::ranges::all_of(others, [&](Expr read) {
    return !depends_on(read, last) || depends_on(indices_of(read).back(), last);
  });
  if (!suits || !depends_on(constant, last) || !is_view(constant)) return constant;

  const auto comes_last = [&](Expr axis) {
    return (!depth_last || is_shared(last)) && (axis == last || !is_shared(axis));
  };
  Exprs order = filtered(reader.axes, std::not_fn(comes_last));
  append(order, reduction_of(reader.body).axes);
  append(order, filtered(reader.axes, comes_last));
  std::erase_if(order, [&](Expr axis) { return !depends_on(constant, axis); });
  return store_in_order(constant, order, reader.label).value_or(constant);
}

}  // namespace

Graph arrange_constants(const Graph& graph, const target::Gpu& gpu) {
  // Only 16-bit elements can be transposed on their way to a matrix instruction.
  const bool takes_wide = gpu.matrix_for(DType::F32) != nullptr;
  return rewrite_graph(graph, [&](Tensor, Draft& draft) {
    if (!draft.body.defined() || draft.body.op() != Op::Reduce || draft.axes.empty())
      return Tensor();
    draft.body = rewrite(draft.body, [&](Expr e) {
      return e.op() == Op::Read && tensor_of(e).is_constant()
                 ? rearranged(e, draft, takes_wide && e.dtype() == DType::F32)
                 : e;
    });
    return Tensor();
  });
}

}  // namespace plait::optimize
