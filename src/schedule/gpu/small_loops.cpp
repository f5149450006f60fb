#include "schedule/gpu/small_loops.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "fuse/gpu/strands.hpp"
#include "ir/device_function.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// In f64, since the sizes have not been checked yet.
Expr operations_of(Tensor tensor) {
  Expr count = double(is_reduction(tensor) ? 1 : std::max(cost_of(tensor.body()), 1));
  for (const Expr axis : loop_axes(tensor)) count = count * cast(DType::F64, extent_of(axis));
  return count;
}

bool has_plain_schedule(const fuse::Kernel& kernel) {
  const auto* strands = kernel.solved_as<fuse::Strands>();
  return strands != nullptr && !strands->all.front().attention;
}

}  // namespace

target::Gpu as_one_group(const target::Gpu& gpu) {
  target::Gpu group = gpu;
  group.units = group.tuning.resident_groups = 1;
  group.tuning.most_plain_rows = INT32_MAX;
  group.tuning.row_threads = group.tuning.most_runs_abreast = target::kGroupThreads;
  return group;
}

Expr make_resident(const fuse::Plan& body, Region& steps, const target::Gpu& gpu,
                   const std::function<Block(const fuse::Kernel&)>& schedule) {
  if (gpu.tuning.most_resident_work == 0 || !std::ranges::all_of(body.kernels, has_plain_schedule))
    return boolean(false);
  Expr operations = 0.0;
  for (const fuse::Kernel& kernel : body.kernels) {
    for (const fuse::Stage& stage : kernel.stages)
      operations = operations + operations_of(stage.tensor);
  }
  const Expr is_small = operations <= double(gpu.tuning.most_resident_work);
  if (is_small.is_false()) return is_small;

  const std::vector<Block> forms = mapped(body.kernels, schedule);
  Function whole;
  for (const Block& form : forms) append(whole.body, form);
  if (std::ssize(free_vars(whole.body)) > gpu.tuning.most_tensors ||
      shared_bytes(whole) > gpu.shared_bytes)
    return boolean(false);
  for (size_t n = 0; n < forms.size(); ++n) steps.steps[n].resident = forms[n];
  return is_small;
}

}  // namespace plait::schedule::gpu
