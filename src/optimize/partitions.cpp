#include "optimize/partitions.hpp"

#include <algorithm>

#include "ir/operation.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

Tensor partition(Tensor keys, const Sort& sort, const Label& label) {
  const Expr length = sort.lines.length;
  const auto labelled = [&](Tensor tensor) {
    tensor.label().origins = label.origins;
    return tensor;
  };
  const auto integers = [&](Expr size, const std::function<Expr(Expr)>& element) {
    return labelled(define(keys.context(), {size},
                           [&](const Exprs& i) { return cast(DType::I64, element(i[0])); }));
  };
  const auto leads = [&](Expr i) {
    return eq(keys(unflatten(i, keys.shape())), boolean(sort.descending));
  };
  const Combiner add = [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0]}; };
  const Tensor counts =
      labelled(scan({integers(length, leads)}, 0, {literal(DType::I64, 0)}, add)[0]);
  const Tensor places = integers(length, [&](Expr i) {
    const Expr others_before = cast(DType::I64, i) - counts({i});
    const Expr place = select(leads(i), counts({i}) - 1, counts({length - 1}) + others_before);
    return select(place < cast(DType::I64, sort.keep), place, -1);
  });
  const Tensor blank = integers(sort.keep, [](Expr) { return Expr(0); });
  const Tensor result = scatter(blank, places, integers(length, std::identity()), 1, std::nullopt);
  result.label() = label;
  return result;
}

}  // namespace

bool is_partition(Tensor tensor) {
  const Operation* operation = operation_of(tensor);
  return operation != nullptr && operation->as<Sort>() != nullptr && tensor.rank() == 1 &&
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
    return partition(replacement(operation.operands[0]), *operation.as<Sort>(), tensor.label());
  });
}

}  // namespace plait::optimize
