#include "schedule/gpu/schedule.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "schedule/gpu/dependent_launch.hpp"
#include "schedule/gpu/indexed.hpp"
#include "schedule/gpu/small_loops.hpp"
#include "schedule/gpu/work.hpp"
#include "schedule/steps.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

gpu::Work work_of(const fuse::Strand& strand, const PointerOf& pointer_of) {
  const auto with_loads = [&](Expr value) {
    return rewrite(value, [&](Expr e) {
      return e.op() == Op::Read ? as_load(e, pointer_of(tensor_of(e)), position_read(e)) : e;
    });
  };
  const fuse::Nest& nest = strand.nest;
  gpu::Work work{nest.axes, nest.inner, nest.folds, {}, {}, strand.product, strand.attention};
  for (fuse::Fold& fold : work.folds)
    fold.reduction.values = mapped(fold.reduction.values, with_loads);
  for (const auto& [tensor, indices, value, is_wide] : nest.writes) {
    (is_wide ? work.wide_writes : work.writes)
        .push_back({pointer_of(tensor), flatten(indices, tensor.shape()), with_loads(value)});
  }
  const auto load = [&](auto&... values) { ((values = with_loads(values)), ...); };
  if (auto& p = work.product) load(p->a, p->b);
  if (auto& a = work.attention) load(a->scores, a->queries.value, a->keys.value, a->values.value);
  return work;
}

Block schedule_formulas(const fuse::Kernel& kernel, const PointerOf& pointer_of,
                        const target::Gpu& device) {
  const auto works =
      mapped(kernel.solved_as<fuse::Strands>()->all,
             [&](const fuse::Strand& strand) { return work_of(strand, pointer_of); });
  const gpu::Work& work = works.front();
  gpu::Writer out(kernel.root().context(), device);
  if (volume(work.axes) == Expr(0)) return {};
  if (work.folds.empty()) {
    gpu::schedule_map(out, work);
  } else if (work.attention) {
    gpu::schedule_attention(out, work);
  } else if (work.product) {
    gpu::schedule_products(out, works);
  } else {
    gpu::schedule_reduction(out, work);
  }
  return out.finish();
}

/// A kernel with more sizes than `most`, as of a Concat of parts that each have their own, is given
/// their sums instead.
void add_sizes_on_host(Block& host, int most) {
  const auto is_symbol = [](Expr var) { return is_var(var, VarKind::Symbol); };
  for (Stmt& stmt : std::exchange(host, {})) {
    auto* region = std::get_if<Device>(&stmt);
    if (region == nullptr) {
      for (Block* inner : blocks_of(stmt)) add_sizes_on_host(*inner, most);
    } else if (std::ranges::count_if(free_vars(region->body), is_symbol) > most) {
      Substitution sums;
      const auto with_sum = [&](Expr e) {
        if (e.op() != Op::Add || !e.type().is_index()) return e;
        Expr sizes = 0;
        for (const Expr term : filtered(e.args(), is_uniform)) sizes = sizes + term;
        if (free_vars(sizes).size() < 2) return e;
        if (!sums.contains(sizes))
          host.emplace_back(Let{sums[sizes] = e.context()->local("sum", kIndex), sizes});
        return e - sizes + sums.at(sizes);
      };
      transform_exprs(region->body, [&](Expr e) { return rewrite(e, with_sum); });
    }
    host.push_back(std::move(stmt));
  }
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
    add_sizes_on_host(block, gpu.tuning.most_tensors);
    return block;
  };
  const auto indexed = [&](const Operation& operation, const Exprs& operands,
                           const Exprs& results) {
    Block block = gpu::schedule_indexed(operation, operands, results, gpu);
    gpu::start_early(block, {}, gpu);
    return block;
  };
  const auto is_small = [&](const fuse::Plan& body, Region& steps, const PointerOf& pointer_of) {
    const target::Gpu group = gpu::as_one_group(gpu);
    return gpu::make_resident(body, steps, gpu, [&](const fuse::Kernel& kernel) {
      return schedule_formulas(kernel, pointer_of, group);
    });
  };
  return schedule_steps(plan, {formulas, indexed, is_small});
}

}  // namespace plait::schedule
