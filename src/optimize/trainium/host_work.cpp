// What Trainium cannot do, and is little work, is left to the host: integers and addresses.
#include <algorithm>
#include <utility>

#include "base/support.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/trainium/passes.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Takes out of one formula what the chip cannot compute.
class Divider {
 public:
  Divider(Context& context, const Label& label)
      : context_(context), label_{.origins = label.origins} {}

  Expr divide(Expr e) {
    if (e.is_literal() || e.type().is_index()) return e;
    if (!done_.contains(e)) {
      const Expr part = divide_once(e);
      done_[e] = part;
    }
    return done_.at(e);
  }

 private:
  Expr divide_once(Expr e) {
    if (e.op() == Op::Read) return is_strided(e) && looks_up_plainly(e) ? e : look_up(e);
    if (!is_on_chip(e)) return prepared(e);
    return with_args(e, mapped(e.args(), [&](Expr arg) { return divide(arg); }));
  }

  static bool looks_up_plainly(Expr read) {
    const Expr row = row_of_look_up(read);
    return !row.defined() || (is_strided(row) && !row_of_look_up(row).defined());
  }

  /// A read of a new tensor, which takes in the host's own tensors that it would read.
  Expr prepared(Expr e) const {
    const Exprs axes = axes_in(e);
    Label label = label_;
    const Expr body = rewrite(e, [&](Expr part) {
      if (part.op() != Op::Read || !guard_of(part).is_true()) return part;
      const Tensor tensor = tensor_of(part);
      const bool joins = tensor.kind() == TensorKind::Compute && !is_reduction(tensor) &&
                         !is_tile_type(tensor.dtype()) && !tensor.is_constant();
      if (joins && !tensor.label().origins.empty()) label.origins = tensor.label().origins;
      return joins ? expand_read(part) : part;
    });
    return define_over(context_, axes, body, label)(axes);
  }

  /// The subscripts that have no fixed strides, and all that share an axis with them, become one
  /// row number in the place of the last. That may exceed its own dimension, but not the tensor.
  Expr look_up(Expr read) {
    const Tensor table = tensor_of(read);
    const Expr guard = guard_of(read);
    Exprs at = indices_of(read);
    Exprs row(at.size(), 0);
    Exprs axes = axes_in(guard);
    int last = -1;
    for (bool grew = true; std::exchange(grew, false);) {
      for (int dim = 0; dim < table.rank(); ++dim) {
        if (is_affine(at[dim]) && !depends_on_any(at[dim], axes)) continue;
        append(axes, axes_in(at[dim]));
        row[dim] = std::exchange(at[dim], 0);
        last = std::max(last, dim);
        grew = true;
      }
    }
    if (last >= 0) {
      const Expr number = flatten({row.begin(), row.begin() + last + 1},
                                  {table.shape().begin(), table.shape().begin() + last + 1});
      at[last] = cast(kIndex, prepared(cast(DType::I32, select(guard, number, 0))));
    } else if (!std::ranges::all_of(at, [](Expr index) { return index == Expr(0); })) {
      return prepared(read);
    }
    return select(divide(guard), table(at), divide(fill_of(read)));
  }

  Context& context_;
  Label label_;
  Substitution done_;
};

}  // namespace

Graph set_host_work_apart(const Graph& graph) {
  return rewrite_graph(graph, [](Tensor original, Draft& draft) {
    const bool may_be_on_chip = draft.body.defined() && !original.is_constant() &&
                                is_tile_type(original.dtype()) &&
                                !contains(original.shape(), Expr(0)) &&
                                (draft.body.op() == Op::Read || is_on_chip(draft.body));
    if (may_be_on_chip) draft.body = Divider(original.context(), draft.label).divide(draft.body);
    return Tensor();
  });
}

}  // namespace plait::optimize
