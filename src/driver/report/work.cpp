#include "driver/report/work.hpp"

#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/buffers.hpp"
#include "fuse/work.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::driver {

using namespace ir;

std::vector<KernelWork> work_of_kernels(const Graph& graph, const NamedArrays& inputs,
                                        const target::Target& target) {
  const fuse::Plan plan = forms_of(graph, target).plan;
  const GivenSizes sizes = sizes_in(graph, inputs_for(graph, inputs));
  const auto evaluated = [&](Expr size) {
    return double(value_of(size, [&](Expr symbol) {
      return sizes.contains(symbol) ? sizes.at(symbol) : hinted(symbol);
    }));
  };
  std::vector<const fuse::Kernel*> kernels;
  collect_kernels(plan, kernels);
  return mapped(kernels, [&](const fuse::Kernel* kernel) {
    const fuse::Work work = fuse::work_of(*kernel);
    const bool is_known = std::ranges::all_of(free_vars(work.operations + work.bytes),
                                              [&](Expr symbol) { return sizes.contains(symbol); });
    return KernelWork{evaluated(work.operations), evaluated(work.bytes), !is_known};
  });
}

}  // namespace plait::driver
