#include "ir/operation.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

Tensor only_result(Operation made, DType dtype, const Shape& shape) {
  Context& context = made.operands[0].context();
  Operation& operation = context.adopt(std::move(made));
  return operation.results.emplace_back(result_of(operation, dtype, shape));
}

Operation& new_scatter(Tensor base, Tensor rows, Tensor values, Expr width, std::optional<Op> op) {
  ensure(rows.dtype() == DType::I64 && values.dtype() == base.dtype(),
         "bad operands for a scatter");
  Operation& operation = base.context().adopt(
      Operation{Scatter{product(rows.shape()), width, op}, {base, rows, values}});
  operation.results.push_back(result_of(operation, base.dtype(), base.shape()));
  return operation;
}

}  // namespace

Lines lines_along(const Shape& shape, int axis) {
  const std::span sizes(shape);
  return {product(sizes.first(axis)), shape[axis], product(sizes.subspan(axis + 1))};
}

const Operation& with_operands(const Operation& operation, Tensors operands,
                               std::vector<Graph> bodies) {
  Operation& made = operation.results[0].context().adopt(
      Operation{operation.kind, std::move(operands), std::move(bodies), operation.symbols});
  for (Tensor result : operation.results) {
    made.results.push_back(result_of(made, result.dtype(), result.shape()));
    made.results.back().label() = result.label();
  }
  return made;
}

Tensors exposed_tensors(const Graph& graph) {
  Tensors exposed = mapped(graph.outputs, [](const Output& output) { return output.tensor; });
  for (Tensor tensor : graph.tensors()) {
    const Operation* operation = operation_of(tensor);
    if (operation != nullptr && tensor == operation->results[0])
      append(exposed, operation->operands);
  }
  return exposed;
}

Tensor scatter(Tensor base, Tensor rows, Tensor values, Expr width, std::optional<Op> op,
               Tensor kept) {
  Operation& operation = new_scatter(base, rows, values, width, op);
  std::get<Scatter>(operation.kind).kept = kept;
  return operation.results[0];
}

Tensors scatter_with_previous(Tensor base, Tensor rows, Tensor values, Expr width, Op op) {
  Operation& operation = new_scatter(base, rows, values, width, op);
  operation.results.push_back(result_of(operation, values.dtype(), values.shape()));
  return operation.results;
}

Tensors scan(const Tensors& components, int axis, const Exprs& identity, const Combiner& combiner) {
  Context& context = components[0].context();
  Exprs typed;
  for (size_t i = 0; i < components.size(); ++i)
    typed.push_back(cast(components[i].dtype(), identity[i]));
  Operation& operation = context.adopt(
      Operation{Scan{lines_along(components[0].shape(), axis), make_fold(context, typed, combiner)},
                components});
  for (Tensor component : components)
    operation.results.push_back(result_of(operation, component.dtype(), component.shape()));
  return operation.results;
}

Tensor argsort(Tensor keys, int axis, Expr keep, bool descending) {
  Shape shape = keys.shape();
  shape[axis] = keep;
  return only_result({Sort{lines_along(keys.shape(), axis), keep, descending}, {keys}}, DType::I64,
                     shape);
}

Exprs read_sizes(Tensor values, const std::string& name, int64_t hint, bool may_be_negative) {
  Context& context = values.context();
  const auto count = product(values.shape()).integer();
  ensure(count.has_value(), "sizes are read from a tensor of fixed shape");
  Operation made{ReadSizes{}, {define(context, values.shape(), [&](const Exprs& i) {
                   return cast(DType::I64, values(i));
                 })}};
  for (int64_t i = 0; i < *count; ++i) {
    made.symbols.push_back(context.late_symbol(*count == 1 ? name : fmt::format("{}_{}", name, i),
                                               hint, may_be_negative));
  }
  Exprs symbols = made.symbols;
  if (!may_be_negative) {
    std::get<ReadSizes>(made.kind).check =
        context.add_check("a size cannot be negative, but one is {found}");
  }
  // The result has no elements: it only gives the operation its place in the graph.
  const Tensor marker = only_result(std::move(made), DType::I64, {0});
  context.binders(context.current_scope()).push_back(&marker.node());
  return symbols;
}

}  // namespace plait::ir
