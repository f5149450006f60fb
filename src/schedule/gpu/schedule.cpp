#include "schedule/gpu/schedule.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "schedule/gpu/indexed.hpp"
#include "schedule/gpu/work.hpp"
#include "schedule/steps.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

gpu::Work work_of(const fuse::Nest& nest, const PointerOf& pointer_of) {
  const auto with_loads = [&](Expr value) {
    return rewrite(value, [&](Expr e) {
      if (e.op() != Op::Read) return e;
      return load(pointer_of(tensor_of(e)), position_read(e), guard_of(e), fill_of(e));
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
  const auto nest = fuse::nest_of(kernel.stages);
  ensure(nest.has_value(), "the stages of {} share no loops", name_of(kernel.root()));
  const gpu::Work work = work_of(*nest, pointer_of);
  gpu::Writer out(kernel.root().context(), device);
  if (volume(work.axes) == Expr(0)) return {};
  if (work.folds.empty()) {
    gpu::schedule_map(out, work);
  } else if (nest->is_attention) {
    gpu::schedule_attention(out, work);
  } else if (!work.has_passes() && fuse::match_product(work.folds[0].reduction, work.axes)) {
    gpu::schedule_product(out, work);
  } else {
    gpu::schedule_reduction(out, work);
  }
  return out.finish();
}

}  // namespace

Schedule schedule_for_gpu(const fuse::Plan& plan, const target::Gpu& gpu) {
  const auto formulas = [&](const fuse::Kernel& kernel, const PointerOf& pointer_of) {
    return schedule_formulas(kernel, pointer_of, gpu);
  };
  const auto indexed = [&](const Operation& operation, const Exprs& operands,
                           const Exprs& results) {
    return gpu::schedule_indexed(operation, operands, results, gpu);
  };
  return schedule_steps(plan, {formulas, indexed});
}

}  // namespace plait::schedule
