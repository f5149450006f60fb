#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/shortcut.hpp"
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
  if (shortcut_of(body)) return body;
  if (body.op() != Op::Reduce) return rewrite(body, hoist);
  return with_args(body, mapped(body.args(), [&](Expr arg) { return rewrite(arg, hoist); }));
}

/// Whether `e` reads a product that another node has made.
bool reads_foreign_product(Expr e, const Label& label) {
  bool is_foreign = false;
  while (e.op() == Op::Read && tensor_of(e).kind() == TensorKind::Compute) {
    is_foreign = tensor_of(e).label().origins != label.origins;
    e = tensor_of(e).body();
  }
  return is_foreign && e.op() == Op::Mul;
}

/// Formulas that differ only in whom their checks would blame fail together, so the first can stand
/// for the rest. A model's layers then share their look-ups of positions, and so their kernels.
class FirstChecks {
 public:
  Expr formula_for(const Draft& draft) {
    if (find_all(draft.body, Op::Checked).empty()) return draft.body;
    const Expr blameless = rewrite(draft.body, [](Expr e) {
      return e.op() == Op::Checked ? checked(e.arg(0), e.arg(1), 0) : e;
    });
    const Draft& first = firsts_.try_emplace(blameless, draft).first->second;
    return first.axes == draft.axes ? first.body : draft.body;
  }

 private:
  std::unordered_map<Expr, Draft> firsts_;
};

}  // namespace

Graph normalize(const Graph& graph) {
  FirstChecks checks;
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined()) return Tensor();
    draft.body = simplify(draft.body);
    draft.arrange(
        filtered(draft.axes, [](Expr axis) { return simplify(extent_of(axis)) != Expr(1); }));
    draft.body = hoist_reductions(original.context(), draft.body, draft.axes, draft.label);
    draft.body = checks.formula_for(draft);
    return Tensor();
  });
}

Graph keep_products_apart(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor, Draft& draft) {
    if (!draft.body.defined() || draft.body.op() != Op::Reduce || !draft.body.type().is_float())
      return Tensor();
    Reduction sum = reduction_of(draft.body);
    if (sum.simple_op() == Op::Add && reads_foreign_product(sum.values[0], draft.label)) {
      // Adding +0 changes no sum, and is never simplified away, since it changes -0.
      sum.values[0] = sum.values[0] + 0.0;
      draft.body = reduce(sum);
    }
    return Tensor();
  });
}

}  // namespace plait::optimize
