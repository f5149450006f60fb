#include "schedule/gpu/schedule.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "schedule/gpu/early_start.hpp"
#include "schedule/gpu/indexed.hpp"
#include "schedule/gpu/work.hpp"
#include "schedule/steps.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

gpu::Work work_of(const fuse::Nest& nest, const PointerOf& pointer_of) {
  const auto with_loads = [&](Expr value) {
    return rewrite(value, [&](Expr e) {
      return e.op() == Op::Read ? as_load(e, pointer_of(tensor_of(e)), position_read(e)) : e;
    });
  };
  gpu::Work work{nest.axes, nest.inner, nest.folds};
  for (fuse::Fold& fold : work.folds)
    fold.reduction.values = mapped(fold.reduction.values, with_loads);
  for (const auto& [tensor, indices, value, is_wide] : nest.writes) {
    (is_wide ? work.wide_writes : work.writes)
        .push_back({pointer_of(tensor), flatten(indices, tensor.shape()), with_loads(value)});
  }
  return work;
}

Block schedule_formulas(const fuse::Kernel& kernel, const PointerOf& pointer_of,
                        const target::Gpu& device) {
  const auto nests = mapped(fuse::strands_of(kernel.stages), fuse::nest_of);
  const auto works = mapped(nests, [&](const std::optional<fuse::Nest>& nest) {
    ensure(nest.has_value(), "the stages of {} share no loops", name_of(kernel.root()));
    return work_of(*nest, pointer_of);
  });
  const gpu::Work& work = works.front();
  gpu::Writer out(kernel.root().context(), device);
  if (volume(work.axes) == Expr(0)) return {};
  if (work.folds.empty()) {
    gpu::schedule_map(out, work);
  } else if (nests.front()->is_attention) {
    gpu::schedule_attention(out, work);
  } else if (!work.has_passes() && fuse::match_product(work.folds[0].reduction, work.axes)) {
    gpu::schedule_products(out, works);
  } else {
    gpu::schedule_reduction(out, work);
  }
  return out.finish();
}

/// Whether data decides which of its elements the kernel reads.
bool is_gathered(Tensor operand, const fuse::Kernel& kernel) {
  return std::ranges::any_of(kernel.stages, [&](const fuse::Stage& stage) {
    return std::ranges::any_of(reads_in(stage.tensor.body()), [&](Expr read) {
      return tensor_of(read) == operand && position_read(read).node().reads;
    });
  });
}

}  // namespace

Schedule schedule_for_gpu(const fuse::Plan& plan, const target::Gpu& gpu) {
  const std::unordered_set<Tensor> weights(plan.graph.weights.begin(), plan.graph.weights.end());
  const auto formulas = [&](const fuse::Kernel& kernel, const PointerOf& pointer_of) {
    Block block = schedule_formulas(kernel, pointer_of, gpu);
    std::vector<gpu::Weight> wanted;
    for (Tensor operand : kernel.reads()) {
      if (weights.contains(operand) && !is_gathered(operand, kernel))
        wanted.push_back({pointer_of(operand), product(operand.shape()).bits()});
    }
    gpu::start_early(block, wanted, gpu);
    return block;
  };
  const auto indexed = [&](const Operation& operation, const Exprs& operands,
                           const Exprs& results) {
    Block block = gpu::schedule_indexed(operation, operands, results, gpu);
    gpu::start_early(block, {}, gpu);
    return block;
  };
  return schedule_steps(plan, {formulas, indexed});
}

}  // namespace plait::schedule
