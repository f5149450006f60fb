#include "schedule/cpu/small_loops.hpp"

#include "base/support.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "target/cpu/cost.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Sharing an iteration costs a launch, and as much again while the state crosses between cores.
/// Two threads save half of the work.
constexpr double kLaunchesWorth = 4;
/// An element of a sort goes through several passes, in which a scan or a scatter makes one.
constexpr double kPassesOfSort = 16;

/// In f64, since the sizes have not been checked yet.
Expr count_of(const Shape& shape) {
  Expr count = 1.0;
  for (const Expr size : shape) count = count * cast(DType::F64, size);
  return count;
}

Expr cycles_of(Tensor tensor, const target::Cpu& cpu) {
  const Expr points = count_of(mapped(loop_axes(tensor), extent_of));
  const auto c = as_packed(tensor);
  if (!c) return points * target::map_cycles(cpu, cost_of(usual_form(tensor.body())));
  const target::ProductInstruction& product = target::product_named(cpu, c->instruction);
  const Tensor panels = tensor_of(c->b);
  return points / double(cpu.lanes(product.sum) * product.terms_per_lane() * product.per_cycle) +
         count_of(panels.shape()) * (size_of(panels.dtype()) * cpu.cycles.streamed_byte);
}

Expr cycles_of(const Operation& operation, const target::Cpu& cpu) {
  const double each = cpu.cycles.gathered_element;
  if (const auto* scatter = operation.as<Scatter>())
    return count_of({scatter->updates, scatter->width}) * each;
  return count_of(operation.operands[0].shape()) * (operation.as<Sort>() ? kPassesOfSort : 1) *
         each;
}

}  // namespace

Expr is_small_body(const fuse::Plan& body, const target::Cpu& cpu) {
  Tensors bases;
  for (const fuse::Kernel& kernel : body.kernels) {
    const Operation* operation = kernel.operation();
    if (operation != nullptr && operation->is_control()) return boolean(false);
    if (operation != nullptr && operation->as<Scatter>()) bases.push_back(kernel.operands[0]);
  }
  Expr cycles = 0.0;
  for (const fuse::Kernel& kernel : body.kernels) {
    if (kernel.operation() != nullptr) {
      cycles = cycles + cycles_of(*kernel.operation(), cpu);
      continue;
    }
    // State that is updated in place is copied only once.
    if (contains(bases, kernel.root()) && is_view(kernel.root().body())) continue;
    for (const fuse::Stage& stage : kernel.stages) cycles = cycles + cycles_of(stage.tensor, cpu);
  }
  return cycles <= kLaunchesWorth * cpu.cycles.parallel_launch;
}

}  // namespace plait::schedule
