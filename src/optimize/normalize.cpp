#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Replaces every reduction inside `body` with a read of a new tensor.
Expr hoist_reductions(Context& context, Expr body, const Label& label) {
  const auto hoist = [&](Expr e) {
    if (e.op() != Op::Reduce) return e;
    const Exprs axes = filtered(free_vars(e), [](Expr var) { return is_var(var, VarKind::Axis); });
    return define_over(context, axes, e, {.origins = label.origins})(axes);
  };
  if (body.op() != Op::Reduce) return rewrite(body, hoist);
  return with_args(body, mapped(body.args(), [&](Expr arg) { return rewrite(arg, hoist); }));
}

/// The tensor of which `tensor` is just a reshape, or else `tensor`.
Tensor under_reshapes(Tensor tensor) {
  while (tensor.kind() == TensorKind::Compute && tensor.body().op() == Op::Read) {
    const Expr view = tensor.body();
    const bool same_order =
        guard_of(view).is_true() && position_read(view) == flatten(tensor.axes(), tensor.shape());
    if (!same_order || product(tensor_of(view).shape()) != product(tensor.shape())) break;
    tensor = tensor_of(view);
  }
  return tensor;
}

}  // namespace

Graph normalize(const Graph& graph) {
  Graph unshaped = graph;
  for (Output& output : unshaped.outputs) output.tensor = under_reshapes(output.tensor);
  return rewrite_graph(unshaped, [](Tensor original, Draft& draft) {
    if (!draft.body.defined()) return Tensor();
    draft.body = simplify(draft.body);
    draft.arrange(
        filtered(draft.axes, [](Expr axis) { return simplify(extent_of(axis)) != Expr(1); }));
    draft.body = hoist_reductions(original.context(), draft.body, draft.label);
    return Tensor();
  });
}

}  // namespace plait::optimize
