#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Replaces every reduction inside `body` with a read of a new tensor.
Expr hoist_reductions(Context& context, Expr body, const Exprs& host_axes, const Label& label) {
  const auto hoist = [&](Expr e) {
    if (e.op() != Op::Reduce) return e;
    const Exprs used = filtered(free_vars(e), [](Expr var) { return is_var(var, VarKind::Axis); });
    // In the host's order, by which a contraction chooses its columns.
    Exprs axes = filtered(host_axes, [&](Expr axis) { return contains(used, axis); });
    for (Expr axis : used) add_unique(axes, axis);
    return define_over(context, axes, e, {.origins = label.origins})(axes);
  };
  if (body.op() != Op::Reduce) return rewrite(body, hoist);
  return with_args(body, mapped(body.args(), [&](Expr arg) { return rewrite(arg, hoist); }));
}

}  // namespace

Graph normalize(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor original, Draft& draft) {
    if (!draft.body.defined()) return Tensor();
    draft.body = simplify(draft.body);
    draft.arrange(
        filtered(draft.axes, [](Expr axis) { return simplify(extent_of(axis)) != Expr(1); }));
    draft.body = hoist_reductions(original.context(), draft.body, draft.axes, draft.label);
    return Tensor();
  });
}

}  // namespace plait::optimize
