#include "optimize/cpu/passes.hpp"

#include "target/cpu/tiles.hpp"

namespace plait::optimize {

using ir::Graph;

Passes cpu_passes() {
  using target::Target;
  static constexpr Pass kPasses[] = {
      {"quantize", [](const Graph& graph,
                      const Target& target) { return quantize_operands(graph, target.cpu); }},
      {"widen",
       [](const Graph& graph, const Target& target) {
         Narrowing narrowing{.precision = target.policy().precision,
                             .spares_quantized = quantizes(target.cpu)};
         for (const auto* dot : target::dot_products(target.cpu, DType::F32)) {
           if (!target.policy().exact) narrowing.native.push_back(dot->a);
         }
         return widen_and_label(graph, narrowing);
       }},
      {"normalize", anywhere<normalize>},
      {"products-apart", anywhere<keep_products_apart>},
      {"integers",
       [](const Graph& graph, const Target& target) {
         const auto dots = target::dot_products(target.cpu);
         return dots.empty() ? graph
                             : use_integers(graph, {dots[0]->a, dots[0]->b}, target.policy());
       }},
      {"tables", anywhere<tabulate_codes>},
      {"winograd",
       [](const Graph& graph, const Target& target) { return use_winograd(graph, target.cpu); }},
      {"dilations", anywhere<skip_padded_taps>},
      {"inline", [](const Graph& graph,
                    const Target&) { return normalize(inline_maps(graph, Pads::Filled)); }},
      {"bands",
       [](const Graph& graph, const Target& target) {
         return target.policy().exact ? graph : find_bands(graph);
       }},
      {"attention",
       [](const Graph& graph, const Target& target) {
         return divide_after_sums(graph, target.policy(), Overflow::Tested);
       }},
      {"split-axes", anywhere<split_axes>},
      {"columns",
       [](const Graph& graph, const Target& target) { return join_columns(graph, target.cpu); }},
      {"layouts", [](const Graph& graph,
                     const Target& target) { return choose_cpu_layouts(graph, target.cpu); }},
      {"partials", [](const Graph& graph,
                      const Target& target) { return split_reductions(graph, target.cpu); }},
      {"pack",
       [](const Graph& graph, const Target& target) { return pack_operands(graph, target.cpu); }},
      {"fold", anywhere<fold_small_constants>},
  };
  return kPasses;
}

}  // namespace plait::optimize
