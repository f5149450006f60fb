#include "optimize/optimize.hpp"

#include "optimize/integers.hpp"
#include "optimize/partials.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/tiles.hpp"

namespace plait::optimize {

ir::Graph optimize(const ir::Graph& graph, const target::Target& target) {
  if (target.trainium) return optimize_for_tiles(graph, target);
  ir::Graph result = widen_and_round(graph, target);
  for (ir::Tensor tensor : result.tensors()) tensor.label().meaning = tensor(tensor.axes());
  result = keep_products_apart(normalize(result));
  if (!target.gpu) result = use_winograd(use_integers(result, target.cpu), target.cpu);
  result = normalize(inline_maps(result, target.gpu ? Pads::Kept : Pads::Filled));
  if (!target.policy().exact) result = divide_after_sums(result, target);
  result = choose_layouts(split_axes(result));
  result = target.gpu ? arrange_constants(read_through_operands(result), *target.gpu)
                      : pack_operands(split_reductions(result, target.cpu), target.cpu);
  result = fold_small_constants(result);
  const Rule keep = [](ir::Tensor, Draft&) { return ir::Tensor(); };
  return rewrite_graph(result, keep, [&](const ir::Graph& body) { return optimize(body, target); });
}

}  // namespace plait::optimize
