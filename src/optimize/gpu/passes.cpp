#include "optimize/gpu/passes.hpp"

#include <array>

#include "base/support.hpp"
#include "optimize/partitions.hpp"

namespace plait::optimize {

using ir::Graph;

namespace {

Narrowing narrowing_for(const target::Gpu& gpu) {
  const auto is_native = [&](DType dtype) { return gpu.matrix_for(dtype) != nullptr; };
  return {gpu.policy.precision, filtered(std::array{DType::F16, DType::BF16}, is_native), true};
}

}  // namespace

Passes gpu_passes() {
  using target::Target;
  static constexpr Pass kPasses[] = {
      {"widen",
       [](const Graph& graph, const Target& target) {
         return widen_and_label(graph, narrowing_for(*target.gpu));
       }},
      {"partitions", anywhere<partition_by_scans>},
      {"normalize", anywhere<normalize>},
      {"products-apart", anywhere<keep_products_apart>},
      {"integers",
       [](const Graph& graph, const Target& target) {
         if (target.gpu->matrix_for(DType::I8) == nullptr) return graph;
         return use_integers(graph, {DType::I8, DType::I8}, target.policy());
       }},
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
      {"codes", anywhere<keep_codes>},
      {"few-operands",
       [](const Graph& graph, const Target& target) {
         return limit_operands(graph, target.gpu->tuning.most_tensors - 1);
       }},
      {"fold", anywhere<fold_small_constants>},
  };
  return kPasses;
}

}  // namespace plait::optimize
