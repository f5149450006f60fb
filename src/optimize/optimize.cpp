#include "optimize/optimize.hpp"

#include "optimize/rewrite.hpp"

namespace plait::optimize {

ir::Graph optimize(ir::Graph graph, const target::Target& target, Passes passes) {
  for (const Pass& pass : passes) graph = pass.run(graph, target);
  const Rule keep = [](ir::Tensor, Draft&) { return ir::Tensor(); };
  return rewrite_graph(graph, keep,
                       [&](const ir::Graph& body) { return optimize(body, target, passes); });
}

}  // namespace plait::optimize
