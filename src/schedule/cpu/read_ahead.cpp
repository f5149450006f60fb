#include "schedule/cpu/read_ahead.hpp"

#include <utility>

#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// The first panels that a kernel takes whole from the weights, if any.
Tensor first_panels(const fuse::Kernel& kernel, const Graph& graph) {
  for (const fuse::Stage& stage : kernel.stages) {
    const auto c = as_packed(stage.tensor);
    if (c && contains(graph.weights, tensor_of(c->b)) && choices_in(c->b, *c).empty())
      return tensor_of(c->b);
  }
  return {};
}

}  // namespace

void plan_reading_ahead(Region& region, const fuse::Plan& plan, const target::Cpu& cpu) {
  int64_t total = 0;
  for (const Tensor weight : plan.graph.weights)
    total += product(weight.shape()).bits() * size_of(weight.dtype());
  // Few weights stay in the threads' own caches anyway.
  if (cpu.threads == 1 || total <= cpu.l2_bytes * cpu.threads) return;
  size_t last = 0;
  for (size_t n = 1; n < plan.kernels.size(); ++n) {
    if (const Tensor panels = first_panels(plan.kernels[n], plan.graph); panels.defined())
      region.steps[std::exchange(last, n)].ahead = panels;
  }
}

}  // namespace plait::schedule
