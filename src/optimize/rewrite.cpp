#include "optimize/rewrite.hpp"

#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

struct Successor {
  Tensor tensor;
  Exprs placement;
};

/// Gives a reduction the axes that all equal ones have, so that they compare equal.
Expr with_shared_axes(Expr body) {
  if (const auto shortcut = shortcut_of(body))
    return guarded({shortcut->test, shortcut->fast, with_shared_axes(shortcut->plain)});
  if (body.op() != Op::Reduce) return body;
  const Exprs axes = reduction_of(body).axes;
  Exprs shared;
  for (Expr axis : axes) {
    shared.push_back(
        axis.context()->shared_axis(~static_cast<int>(shared.size()), simplify(extent_of(axis))));
  }
  return substitute(body, axes, shared);
}

/// The tensor of which `tensor` is just a reshape, or else `tensor`.
Tensor under_reshapes(Tensor tensor) {
  while (moves_elements(tensor)) {
    const Expr view = tensor.body();
    const bool same_order =
        guard_of(view).is_true() && position_read(view) == flatten(tensor.axes(), tensor.shape());
    if (!same_order || product(tensor_of(view).shape()) != product(tensor.shape())) break;
    tensor = tensor_of(view);
  }
  return tensor;
}

using BodyPass = std::function<Graph(const Graph&)>;

class Rewriter {
 public:
  Rewriter(const Graph& graph, const Rule& rule, const BodyPass& pass)
      : graph_(graph), rule_(rule), pass_(pass) {}

  Graph run() {
    for (Tensor tensor : graph_.tensors()) {
      if (const Operation* operation = operation_of(tensor)) {
        if (tensor == operation->results[0]) rebuild(*operation);
      } else {
        successors_[tensor] = rebuild(tensor);
      }
    }
    Graph result = graph_;
    for (Tensor& binder : result.binders) binder = successors_.at(binder).tensor;
    for (Output& output : result.outputs) output.tensor = in_original_order(output.tensor);
    return result;
  }

 private:
  Expr translate(Expr body) const {
    return rewrite(body, [&](Expr e) {
      const auto found = e.op() == Op::Read ? successors_.find(tensor_of(e)) : successors_.end();
      if (found == successors_.end()) return e;
      const Exprs indices = mapped(found->second.placement, [&](Expr index) {
        return substitute(index, tensor_of(e).axes(), indices_of(e));
      });
      return read(found->second.tensor, indices, guard_of(e), fill_of(e));
    });
  }

  void rebuild(const Operation& operation) {
    Tensors operands =
        mapped(operation.operands, [&](Tensor operand) { return in_original_order(operand); });
    const Tensors& results =
        with_operands(operation, std::move(operands),
                      pass_ ? mapped(operation.bodies, pass_) : operation.bodies)
            .results;
    for (size_t i = 0; i < results.size(); ++i)
      successors_[operation.results[i]] = {results[i], results[i].axes()};
  }

  Successor rebuild(Tensor tensor) {
    const bool is_formula = tensor.kind() == TensorKind::Compute;
    Draft draft{tensor.axes(), is_formula ? translate(tensor.body()) : Expr(), tensor.label(),
                tensor.axes(), tensor.method()};
    if (const Tensor chosen = rule_(tensor, draft); chosen.defined())
      return {chosen, tensor.axes()};
    if (!is_formula) return {tensor, tensor.axes()};

    const Tensor made = define_over(*graph_.context, draft.axes, draft.body, draft.label);
    made.method() = draft.method;
    std::vector<Tensor>& twins = by_body_[made.body()];
    const auto twin = std::ranges::find(twins, made.shape(), &Tensor::shape);
    return {twin != twins.end() ? *twin : twins.emplace_back(made), draft.placement};
  }

  /// A tensor with the elements of `original`, in its order.
  Tensor in_original_order(Tensor original) const {
    const auto& [tensor, placement] = successors_.at(original);
    if (flatten(placement, tensor.shape()) == flatten(original.axes(), original.shape()))
      return under_reshapes(tensor);
    return define_over(*graph_.context, original.axes(), tensor(placement), original.label());
  }

  const Graph& graph_;
  const Rule& rule_;
  const BodyPass& pass_;
  std::unordered_map<Tensor, Successor> successors_;
  std::unordered_map<Expr, std::vector<Tensor>> by_body_;
};

}  // namespace

void Draft::substitute(Expr axis, Expr value) {
  body = ir::substitute(body, {{axis, value}});
  if (label.meaning.defined()) label.meaning = ir::substitute(label.meaning, {{axis, value}});
}

Expr split_axis(Exprs& axes, int position, Expr inner_extent) {
  Context& context = *axes[position].context();
  const Expr outer = context.axis(*exact_quotient(extent_of(axes[position]), inner_extent));
  const Expr inner = context.axis(inner_extent);
  axes[position] = outer;
  axes.insert(axes.begin() + position + 1, inner);
  return outer * inner_extent + inner;
}

void Draft::split(int position, Expr inner_extent) {
  const Expr axis = axes[position];
  substitute(axis, split_axis(axes, position, inner_extent));
  placement.insert(placement.begin() + position + 1, placement[position] % inner_extent);
  placement[position] = placement[position] / inner_extent;
}

void Draft::arrange(const Exprs& order) {
  for (Expr axis : axes) {
    if (!contains(order, axis)) substitute(axis, 0);
  }
  placement = mapped(order, [&](Expr axis) { return placement[position_of(axes, axis)]; });
  axes = order;
}

Tensor define_over(Context& context, const Exprs& axes, Expr body, const Label& label) {
  const Tensor tensor = define(context, mapped(axes, extent_of), [&](const Exprs& indices) {
    return with_shared_axes(substitute(body, axes, indices));
  });
  tensor.label() = label;
  if (label.meaning.defined())
    tensor.label().meaning = substitute(label.meaning, axes, tensor.axes());
  return tensor;
}

std::optional<Expr> store_in_order(Expr value, const Exprs& order, const Label& label) {
  const Expr source = reads_in(value).front();
  const Shape shape = mapped(order, extent_of);
  const bool is_fixed =
      volume(order).is_literal() &&
      std::ranges::all_of(free_vars(value), [&](Expr var) { return contains(order, var); });
  if (!is_fixed || volume(order).bits() > product(tensor_of(source).shape()).bits())
    return std::nullopt;
  if (value == source && is_plain_read(source) && position_read(source) == flatten(order, shape))
    return std::nullopt;
  return define_over(*value.context(), order, value, {.origins = label.origins})(order);
}

Expr stored(const Draft& draft, Expr value, const Exprs& others) {
  const Exprs free = free_vars(value);
  Exprs axes = filtered(draft.axes, [&](Expr axis) { return contains(free, axis); });
  append(axes, others);
  return define_over(*draft.body.context(), axes, value, {.origins = draft.label.origins})(axes);
}

Expr fold_over(Context& context, Op op, const Exprs& axes, Expr term) {
  return reduce(context, op, mapped(axes, extent_of),
                [&](const Exprs& k) { return substitute(term, axes, k); });
}

Expr sum_over(Context& context, const Exprs& axes, Expr term) {
  return fold_over(context, Op::Add, axes, term);
}

Graph rewrite_graph(const Graph& graph, const Rule& rule, const BodyPass& pass) {
  return Rewriter(graph, rule, pass).run();
}

Graph replace_tensors(Graph graph,
                      const std::function<Tensor(Tensor, const Replacement&)>& replace) {
  std::unordered_map<Tensor, Tensor> replaced;
  const Replacement replacement = [&](Tensor tensor) {
    return replaced.contains(tensor) ? replaced.at(tensor) : tensor;
  };
  for (Tensor tensor : graph.tensors()) {
    const Operation* operation = operation_of(tensor);
    if (const Tensor made = replace(tensor, replacement); made.defined()) {
      replaced[tensor] = made;
    } else if (operation != nullptr && tensor == operation->results[0]) {
      const Tensors& results =
          with_operands(*operation, mapped(operation->operands, replacement), operation->bodies)
              .results;
      for (size_t i = 0; i < results.size(); ++i) replaced[operation->results[i]] = results[i];
    }
  }
  for (Output& output : graph.outputs) output.tensor = replacement(output.tensor);
  graph.binders = mapped(graph.binders, replacement);
  return graph;
}

Tensor copy_of(Tensor tensor) {
  return define_over(tensor.context(), tensor.axes(), tensor(tensor.axes()), tensor.label());
}

}  // namespace plait::optimize
