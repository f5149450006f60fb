#include "optimize/optimize.hpp"

namespace plait::optimize {

ir::Graph optimize(const ir::Graph& graph, const target::Cpu& cpu) {
  for (ir::Tensor tensor : graph.tensors()) tensor.label().meaning = tensor(tensor.axes());
  ir::Graph result = normalize(graph);
  result = normalize(inline_maps(result));
  result = split_axes(result);
  result = choose_layouts(result);
  result = pack_operands(result, cpu);
  return fold_small_constants(result);
}

}  // namespace plait::optimize
