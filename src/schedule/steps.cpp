#include "schedule/steps.hpp"

#include <ranges>

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

class Stepper {
 public:
  explicit Stepper(const KernelSchedulers& schedulers) : schedulers_(schedulers) {}

  Schedule run(const fuse::Plan& plan) {
    schedule_.main = region_of(plan);
    return std::move(schedule_);
  }

 private:
  Expr pointer_of(Tensor tensor) {
    Expr& pointer = schedule_.pointers[tensor];
    if (!pointer.defined()) pointer = tensor.context().local("t", pointer_to(tensor.dtype()));
    return pointer;
  }

  Region region_of(const fuse::Plan& plan) {
    // A scatter's base is computed where the scatter's result is wanted.
    for (const fuse::Kernel& kernel : std::views::reverse(plan.kernels)) {
      if (kernel.operation() == nullptr || kernel.operation()->as<Scatter>() == nullptr) continue;
      const Expr result = pointer_of(kernel.operation()->results[0]);
      schedule_.pointers[kernel.operands[0]] = result;
    }
    return {plan.graph,
            mapped(plan.kernels, [&](const fuse::Kernel& kernel) { return step_of(kernel); })};
  }

  static bool is_temporary(const fuse::Kernel& kernel, Tensor tensor) {
    return std::ranges::find(kernel.stages, tensor, &fuse::Stage::tensor) != kernel.stages.end();
  }

  /// For an operand that an operation computes itself (see fuse/cpu/absorb.hpp), which a scheduler
  /// gets in place of a pointer: its element at its own axis, in terms of loads.
  Expr formula_of(const fuse::Kernel& kernel, Tensor operand) {
    return rewrite(operand.body(), [&](Expr e) {
      if (e.op() != Op::Read) return e;
      if (is_temporary(kernel, tensor_of(e))) return formula_of(kernel, tensor_of(e));
      return load(pointer_of(tensor_of(e)), position_read(e), guard_of(e), fill_of(e));
    });
  }

  Step step_of(const fuse::Kernel& kernel) {
    Step step;
    for (const fuse::Stage& stage : kernel.stages) {
      if (stage.is_result) step.results.push_back(stage.tensor);
    }
    const PointerOf pointer = [&](Tensor tensor) { return pointer_of(tensor); };
    const Exprs operands = mapped(kernel.operands, [&](Tensor operand) {
      return is_temporary(kernel, operand) ? formula_of(kernel, operand) : pointer_of(operand);
    });
    const Exprs results = mapped(step.results, pointer);
    if (kernel.operation() == nullptr) {
      step.body = schedulers_.formulas(kernel, pointer);
    } else if (kernel.operation()->is_control()) {
      step.control = kernel.operation();
      step.regions = mapped(kernel.bodies, [&](const fuse::Plan& body) { return region_of(body); });
    } else {
      step.body = schedulers_.indexed(*kernel.operation(), operands, results);
    }
    number_regions(step.body);
    return step;
  }

  void number_regions(Block& block) {
    for (Stmt& stmt : block) {
      if (auto* region = std::get_if<Device>(&stmt)) region->kernel = regions_++;
      for (Block* inner : blocks_of(stmt)) number_regions(*inner);
    }
  }

  const KernelSchedulers& schedulers_;
  Schedule schedule_;
  int regions_ = 0;
};

}  // namespace

Schedule schedule_steps(const fuse::Plan& plan, const KernelSchedulers& schedulers) {
  return Stepper(schedulers).run(plan);
}

}  // namespace plait::schedule
