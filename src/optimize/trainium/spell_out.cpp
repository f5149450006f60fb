// Trainium has no scans or scatters, so the simple ones become formulas.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/trainium/passes.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

Expr element_at(Tensor tensor, Expr position) {
  return tensor(unflatten(position, tensor.shape()));
}

/// A tensor shaped like `result`, from a formula for the element at a row-major position.
Tensor in_place_of(Tensor result, const std::function<Expr(Expr)>& element) {
  const Tensor made = define(result.context(), result.shape(),
                             [&](const Exprs& i) { return element(flatten(i, result.shape())); });
  made.label() = result.label();
  return made;
}

/// Each total is summed afresh, under a triangular mask.
Tensor scanned(Tensor result, const Scan& scan, Tensor terms) {
  const Shape lines{scan.lines.outer, scan.lines.length, scan.lines.inner};
  return in_place_of(result, [&](Expr position) {
    const Exprs at = unflatten(position, lines);
    return reduce(result.context(), *scan.fold.simple_op(), {lines[1]}, [&](const Exprs& k) {
      return select(k[0] <= at[1], element_at(terms, flatten({at[0], k[0], at[2]}, lines)),
                    scan.fold.identity[0]);
    });
  });
}

/// Each row looks up the last update that names it, so the order of writes cannot matter.
Tensor replaced_rows(Tensor result, const Scatter& scatter, const Tensors& operands) {
  Context& context = result.context();
  const Expr count = product(result.shape());
  const Expr rows = exact_quotient(count, scatter.width).value_or(count / scatter.width);
  const Tensor last = define(context, {rows}, [&](const Exprs& row) {
    return reduce(context, Op::Max, {scatter.updates}, [&](const Exprs& update) {
      const Expr names_it = eq(element_at(operands[1], update[0]), cast(DType::I64, row[0]));
      return select(names_it, cast(DType::I64, update[0]), -1);
    });
  });
  last.label().origins = result.label().origins;
  const Tensor values = define(context, {scatter.updates, scatter.width}, [&](const Exprs& i) {
    return element_at(operands[2], i[0] * scatter.width + i[1]);
  });
  return in_place_of(result, [&](Expr position) {
    const Expr update = last({position / scatter.width});
    return select(update < 0, element_at(operands[0], position),
                  values({cast(kIndex, max(update, 0)), position % scatter.width}));
  });
}

/// Each element adds up the updates that name it.
Tensor counted(Tensor result, const Scatter& scatter, const Tensors& operands) {
  return in_place_of(result, [&](Expr position) {
    const Expr total = sum(result.context(), {scatter.updates}, [&](const Exprs& update) {
      const Expr names_it = eq(element_at(operands[1], update[0]), cast(DType::I64, position));
      return select(names_it, operands[2].body(), 0);
    });
    return element_at(operands[0], position) + total;
  });
}

}  // namespace

bool is_histogram(const Operation& operation) {
  const auto* scatter = operation.as<Scatter>();
  return scatter != nullptr && scatter->op == Op::Add && scatter->width == Expr(1) &&
         operation.results.size() == 1 && operation.operands[2].kind() == TensorKind::Compute &&
         operation.operands[2].body().is_literal();
}

Graph spell_out_operations(const Graph& graph) {
  const auto is_indexed = [](Tensor tensor) {
    return operation_of(tensor) != nullptr && !operation_of(tensor)->is_control();
  };
  if (std::ranges::none_of(graph.tensors(), is_indexed)) return graph;
  return replace_tensors(graph, [&](Tensor tensor, const Replacement& replacement) {
    if (tensor.kind() == TensorKind::Compute) {
      return define_over(tensor.context(), tensor.axes(),
                         redirect_reads(tensor.body(), replacement), tensor.label());
    }
    if (!is_indexed(tensor)) return Tensor();
    const Operation& operation = *operation_of(tensor);
    const Tensors operands = mapped(operation.operands, replacement);
    if (const auto* scan = operation.as<Scan>()) return scanned(tensor, *scan, operands[0]);
    if (is_histogram(operation)) return counted(tensor, *operation.as<Scatter>(), operands);
    return replaced_rows(tensor, std::get<Scatter>(operation.kind), operands);
  });
}

}  // namespace plait::optimize
