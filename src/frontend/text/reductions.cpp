// The formulas that fold over indices: reductions, the positions of extremes, and running totals.
#include "base/support.hpp"
#include "frontend/text/formula.hpp"
#include "frontend/text/ranges.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::text {

using namespace ir;

namespace {

constexpr size_t kMostComponents = 16;

Shape extents_of(const Indices& indices) {
  return mapped(indices, [](const Index& index) { return index.extent; });
}

Expr identity_of(Op op, DType dtype) {
  if (op == Op::Min || op == Op::And) return highest(dtype);
  return op == Op::Max ? lowest(dtype) : literal(dtype, op == Op::Mul ? 1 : 0);
}

void name_axes(Scope& scope, const Indices& indices, const Exprs& axes) {
  for (size_t n = 0; n < axes.size(); ++n) scope.define(*indices[n].name, Operand{axes[n]});
}

void require_items(const Node& tuple, size_t count, std::string_view what) {
  if (items_of(tuple).size() != count)
    refuse(tuple.at, "expected {} {}, but found {}", count, what, items_of(tuple).size());
}

}  // namespace

Indices Formulas::reduced_indices(const Node& call, size_t further_arguments) {
  if (call.parts.size() <= further_arguments) {
    refuse(call.at, "expected {}(k, {})", call.text,
           further_arguments == 1 ? "x[k]" : "values, identity, (a, b) => combination");
  }
  const size_t count = call.parts.size() - further_arguments;
  return indices(mapped(call.from(0).first(count), [](const Node& node) { return &node; }),
                 {&call[count]});
}

/// As in NumPy, bools are counted. Where an `if` without an `else` fails, there is no term.
Formulas::Term Formulas::term(const Node& node, Op op) {
  if (node.is(Kind::Where)) {
    const Scope::Level level(scope_);
    return term(with_names(node), op);
  }
  if (node.is(Kind::If) && !node[2].is_present()) {
    const Expr condition = value_as(node[1], DType::Bool, "a condition");
    Term inner;
    under(condition, [&] { inner = term(node[0], op); });
    return {select(condition, inner.value, identity_of(op, inner.value.dtype())),
            condition & inner.is_kept};
  }
  if (op == Op::And || op == Op::Or) return {value_as(node, DType::Bool, "each term")};
  const Expr e = element(node);
  return {e.type().is_bool() && (op == Op::Add || op == Op::Mul) ? cast(DType::I64, e) : e};
}

Expr Formulas::reduction(const Node& call, Op op) {
  const Indices over = reduced_indices(call, 1);
  const Node& body = call.parts.back();
  const bool is_mean = call.text == "mean";
  const Expr total = reduce(scope_.context, op, extents_of(over), [&](const Exprs& axes) {
    const Scope::Level level(scope_);
    name_axes(scope_, over, axes);
    return is_mean ? element(body) : term(body, op).value;
  });
  if (!is_mean) return total;
  if (!total.type().is_float())
    refuse(body.at, "mean takes floats, but found {}; convert it, as in f32(x)",
           to_string(total.type()));
  return total / cast(total.type(), product(extents_of(over)));
}

Expr Formulas::position_of_extreme(const Node& call) {
  require_arguments(call, 2, "k, x[k]");
  const Indices over = reduced_indices(call, 1);
  scope_.require(call.at, over[0].extent > 0, call.text + " has no elements to choose from");
  const Scope::Level level(scope_);
  const Expr along = open(over)[0];
  const auto position = [&](Expr key, Op op) {
    if (key.type().is_bool()) key = cast(DType::I64, key);
    Exprs axes = filtered(axes_in({key}), [&](Expr axis) { return axis != along; });
    axes.push_back(along);
    const Tensor keys = tabulate(scope_.context, axes, key);
    axes.back() = 0;
    return (op == Op::Max ? ops::argmax : ops::argmin)(keys, -1, ops::Tie::First)(axes);
  };
  const Op op = call.text == "argmax" ? Op::Max : Op::Min;
  const Term key = term(call[1], op);
  const Expr best = position(key.value, op);
  // Where all the terms that are kept equal the identity, one that is left out may tie with them.
  return key.is_kept.is_true() ? best : max(best, position(key.is_kept, Op::Max));
}

Expr Formulas::tuple_reduction(const Node& call, int component) {
  const Indices over = reduced_indices(call, 3);
  const Node& terms = call[over.size()];
  Reduction reduction;
  {
    const Scope::Level level(scope_);
    const Exprs axes = open(over);
    const Exprs values =
        mapped(items_of(with_names(terms)), [&](const Node& node) { return element(node); });
    reduction = fold(mapped(values, [](Expr e) { return e.type(); }), call[over.size() + 1],
                     call[over.size() + 2]);
    reduction.axes = axes;
    reduction.values = values;
  }
  const auto width = std::ssize(reduction.values);
  if (component >= width || (component < 0 && width > 1))
    refuse(call.at, "expected the number of a component after this, from .0 to .{}", width - 1);
  reduction.result = std::max(component, 0);
  return reduce(reduction);
}

Reduction Formulas::fold(const std::vector<Type>& types, const Node& identity,
                         const Node& combiner) {
  const size_t width = types.size();
  if (width == 0 || width > kMostComponents)
    refuse(identity.at, "a tuple has from 1 to {} components", kMostComponents);
  require_items(identity, width, "numbers, one for each component");
  expect(combiner, Kind::Lambda, "a combiner, as in (a, b) => a + b");
  if (combiner.from(1).size() != 2 * width)
    refuse(combiner.at, "expected {} names: one tuple's components, then the other's", 2 * width);

  Exprs start;
  for (const Node& node : items_of(identity)) {
    start.push_back(value_as(node, types[start.size()], "the identity"));
    if (!start.back().is_literal()) refuse(node.at, "the identity must be a number");
  }
  return make_fold(scope_.context, start, [&](const Exprs& left, const Exprs& right) {
    const Scope::Level level(scope_);
    for (size_t n = 0; n < 2 * width; ++n) {
      scope_.define(expect(combiner[n + 1], Kind::Name, "a name"),
                    Operand{n < width ? left[n] : right[n - width]});
    }
    const Node& tuple = with_names(combiner[0]);
    require_items(tuple, width, "values, one for each component");
    Exprs combined;
    for (const Node& node : items_of(tuple)) {
      const Expr e =
          combined.emplace_back(value_as(node, types[combined.size()], "this component"));
      if (e.node().reads || !find_all(e, Op::Var).empty())
        refuse(node.at, "a combiner may use only its own parameters and numbers");
    }
    return combined;
  });
}

Expr Formulas::running(const Node& call, Op op) {
  require_arguments(call, 2, "i, x[i]");
  const Expr along = call[0].is(Kind::Name) ? value(call[0]).expr : Expr(0);
  if (!is_var(along, VarKind::Axis)) refuse(call[0].at, "expected the index to run along");
  // Every earlier element counts, whatever condition this one is under.
  Expr e;
  under({}, [&] { e = term(call[1], op).value; });
  const Exprs axes = axes_in({e, along});
  const int axis = position_of(axes, along);
  if (op == Op::Add || op == Op::Mul)
    return ops::accumulate(tabulate(scope_.context, axes, e), op, {axis})(axes);
  if (e.type().is_bool()) refuse(call[1].at, "{} takes numbers, but found bool", call.text);
  return scan(
      {tabulate(scope_.context, axes, e)}, axis, {identity_of(op, e.dtype())},
      [&](const Exprs& a, const Exprs& b) { return Exprs{ir::apply(op, {a[0], b[0]})}; })[0](axes);
}

}  // namespace plait::text
