#include "optimize/optimize.hpp"

#include "ir/widen.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

ir::Graph optimize(const ir::Graph& graph, const target::Cpu& cpu) {
  ir::Graph result = ir::widen(graph);
  for (ir::Tensor tensor : result.tensors()) tensor.label().meaning = tensor(tensor.axes());
  result = normalize(result);
  result = normalize(inline_maps(use_winograd(result, cpu)));
  result = split_axes(result);
  result = choose_layouts(result);
  result = pack_operands(result, cpu);
  result = fold_small_constants(result);
  const Rule keep = [](ir::Tensor, Draft&) { return ir::Tensor(); };
  return rewrite_graph(result, keep, [&](const ir::Graph& body) { return optimize(body, cpu); });
}

}  // namespace plait::optimize
