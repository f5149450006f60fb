#include "optimize/optimize.hpp"

#include "optimize/rewrite.hpp"

namespace plait::optimize {

ir::Graph optimize(const ir::Graph& graph, const target::Cpu& cpu) {
  for (ir::Tensor tensor : graph.tensors()) tensor.label().meaning = tensor(tensor.axes());
  ir::Graph result = normalize(graph);
  result = normalize(inline_maps(result));
  result = split_axes(result);
  result = choose_layouts(result);
  result = pack_operands(result, cpu);
  result = fold_small_constants(result);
  const Rule keep = [](ir::Tensor, Draft&) { return ir::Tensor(); };
  return rewrite_graph(result, keep, [&](const ir::Graph& body) { return optimize(body, cpu); });
}

}  // namespace plait::optimize
