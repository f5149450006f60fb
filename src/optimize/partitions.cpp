#include "optimize/partitions.hpp"

#include <algorithm>

#include "ir/operation.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

Tensor partition(Tensor keys, const Sort& sort, Tensor result) {
  const Shape lines{sort.lines.outer, sort.lines.length, sort.lines.inner};
  const auto labelled = [&](Tensor tensor) {
    tensor.label().origins = result.label().origins;
    return tensor;
  };
  const auto integers = [&](const Shape& shape, const std::function<Expr(const Exprs&)>& element) {
    return labelled(define(keys.context(), shape,
                           [&](const Exprs& i) { return cast(DType::I64, element(i)); }));
  };
  const auto leads = [&](const Exprs& i) {
    return eq(keys(unflatten(flatten(i, lines), keys.shape())), boolean(sort.descending));
  };
  const Combiner add = [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0]}; };
  const Tensor counts =
      labelled(scan({integers(lines, leads)}, 1, {literal(DType::I64, 0)}, add)[0]);
  const Tensor places = integers(lines, [&](const Exprs& i) {
    const Expr count = cast(kIndex, counts(i));
    const Expr total = cast(kIndex, counts({i[0], lines[1] - 1, i[2]}));
    const Expr nth = select(leads(i), count - 1, total + i[1] - count);
    return select(nth < sort.keep, (i[0] * sort.keep + nth) * lines[2] + i[2], -1);
  });
  const Tensor blank = integers(result.shape(), [](const Exprs&) { return Expr(0); });
  const Tensor steps = integers(lines, [](const Exprs& i) { return i[1]; });
  return labelled(scatter(blank, places, steps, 1, std::nullopt));
}

}  // namespace

bool is_partition(Tensor tensor) {
  const Operation* operation = operation_of(tensor);
  return operation != nullptr && operation->as<Sort>() != nullptr &&
         operation->operands[0].dtype() == DType::Bool;
}

Graph partition_by_scans(const Graph& graph) {
  if (std::ranges::none_of(graph.tensors(), is_partition)) return graph;
  return replace_tensors(graph, [](Tensor tensor, const Replacement& replacement) {
    if (tensor.kind() == TensorKind::Compute) {
      return define_over(tensor.context(), tensor.axes(),
                         redirect_reads(tensor.body(), replacement), tensor.label());
    }
    if (!is_partition(tensor)) return Tensor();
    const Operation& operation = *operation_of(tensor);
    return partition(replacement(operation.operands[0]), *operation.as<Sort>(), tensor);
  });
}

}  // namespace plait::optimize
