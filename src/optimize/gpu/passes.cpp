#include "optimize/gpu/passes.hpp"

namespace plait::optimize {

using ir::Graph;

Passes gpu_passes() {
  using target::Target;
  static constexpr Pass kPasses[] = {
      {"widen", widen_and_label},
      {"normalize", anywhere<normalize>},
      {"products-apart", anywhere<keep_products_apart>},
      {"inline",
       [](const Graph& graph, const Target&) { return normalize(inline_maps(graph, Pads::Kept)); }},
      {"attention",
       [](const Graph& graph, const Target& target) {
         return divide_after_sums(graph, target.policy(), Overflow::Scaled);
       }},
      {"split-axes", anywhere<split_axes>},
      {"layouts", anywhere<choose_layouts>},
      {"operands", anywhere<read_through_operands>},
      {"arrange", [](const Graph& graph,
                     const Target& target) { return arrange_constants(graph, *target.gpu); }},
      {"fold", anywhere<fold_small_constants>},
  };
  return kPasses;
}

}  // namespace plait::optimize
