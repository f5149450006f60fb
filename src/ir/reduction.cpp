// An Op::Reduce holds its axes, values, identity and combiner as one list of operands, so that
// walking and substituting need know nothing of it. Its immediate holds the rest.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/graph.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

constexpr int64_t kMostComponents = 64;

Expr operand(Context& context, Type type, size_t component, bool right) {
  const auto slot = static_cast<int64_t>(2 * component + (right ? 1 : 0));
  return context.intern({.op = Op::Operand, .type = type.scalar(), .immediate = slot});
}

Expr identity_of(Op op, Type type) {
  switch (op) {
    case Op::Add:
    case Op::Or: return literal(type, 0);
    case Op::Mul: return literal(type, 1);
    case Op::And: return literal(type, -1);
    case Op::Min: return literal(type, highest(type.element));
    case Op::Max: return literal(type, lowest(type.element));
    default: fail<InternalError>("internal error: cannot reduce with {}", info(op).name);
  }
}

Reduction make_reduction(Context& context, Exprs axes, Exprs values, Exprs identity,
                         const Combiner& combiner) {
  for (size_t i = 0; i < values.size(); ++i) identity[i] = cast(values[i].type(), identity[i]);
  Reduction reduction = make_fold(context, identity, combiner);
  reduction.axes = std::move(axes);
  reduction.values = std::move(values);
  return reduction;
}

Exprs new_axes(Context& context, const Shape& extents) {
  return mapped(extents, [&](Expr extent) { return context.axis(simplify(extent)); });
}

}  // namespace

Reduction make_fold(Context& context, const Exprs& identity, const Combiner& combiner) {
  Exprs left;
  Exprs right;
  for (size_t i = 0; i < identity.size(); ++i) {
    left.push_back(operand(context, identity[i].type(), i, false));
    right.push_back(operand(context, identity[i].type(), i, true));
  }
  return {.identity = identity, .combiner = combiner(left, right)};
}

Exprs Reduction::combine(const Exprs& left, const Exprs& right) const {
  Substitution operands;
  for (Expr e : subexpressions(combiner)) {
    if (e.op() == Op::Operand)
      operands[e] = (e.immediate() % 2 == 0 ? left : right)[e.immediate() / 2];
  }
  return mapped(combiner, [&](Expr e) { return substitute(e, operands); });
}

std::optional<Op> Reduction::simple_op() const {
  if (combiner.size() != 1 || combiner[0].args().size() != 2) return std::nullopt;
  const auto is_operand = [](Expr e) { return e.op() == Op::Operand; };
  if (!std::ranges::all_of(combiner[0].args(), is_operand)) return std::nullopt;
  return combiner[0].op();
}

Reduction reduction_of(Expr reduce) { return reduction_of(reduce, reduce.args()); }

Reduction reduction_of(Expr reduce, const Exprs& args) {
  const int64_t width = reduce.immediate() / kMostComponents;
  const auto values = args.end() - 3 * width;
  return {.axes = {args.begin(), values},
          .values = {values, values + width},
          .identity = {values + width, values + 2 * width},
          .combiner = {values + 2 * width, args.end()},
          .result = static_cast<int>(reduce.immediate() % kMostComponents)};
}

Expr reduce(const Reduction& reduction) {
  Exprs args;
  Substitution units;
  for (Expr axis : reduction.axes) {
    ensure(is_var(axis, VarKind::Axis), "a reduction runs over axes");
    if (extent_of(axis) == Expr(0)) return reduction.identity[reduction.result];
    if (extent_of(axis) == Expr(1)) {
      units[axis] = 0;
    } else {
      args.push_back(axis);
    }
  }
  const Exprs values = mapped(reduction.values, [&](Expr e) { return substitute(e, units); });
  if (args.empty()) {
    if (reduction.simple_op()) return values[0];
    return reduction.combine(reduction.identity, values)[reduction.result];
  }
  append(args, values);
  append(args, reduction.identity);
  append(args, reduction.combiner);
  Context& context = *args[0].context();
  return context.intern({.op = Op::Reduce,
                         .type = reduction.identity[reduction.result].type(),
                         .args = std::move(args),
                         .immediate = std::ssize(values) * kMostComponents + reduction.result});
}

Exprs reduce_tuple(Context& context, const Shape& extents, const Exprs& identity,
                   const Combiner& combiner, const std::function<Exprs(const Exprs&)>& values) {
  const Exprs axes = new_axes(context, extents);
  Reduction reduction = make_reduction(context, axes, values(axes), identity, combiner);
  Exprs results;
  for (; reduction.result < std::ssize(identity); ++reduction.result)
    results.push_back(reduce(reduction));
  return results;
}

Expr reduce(Context& context, Op op, const Shape& extents,
            const std::function<Expr(const Exprs&)>& value) {
  const Exprs axes = new_axes(context, extents);
  const Expr element = value(axes);
  const auto combiner = [&](const Exprs& a, const Exprs& b) {
    return Exprs{apply(op, {a[0], b[0]})};
  };
  return reduce(
      make_reduction(context, axes, {element}, {identity_of(op, element.type())}, combiner));
}

}  // namespace plait::ir
