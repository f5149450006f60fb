#include "schedule/steps.hpp"

#include <ranges>

#include "base/support.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Whether `read` is of the element that `reader` is making, in a tensor of as many bytes.
bool is_in_step(Expr read, Tensor reader) {
  const Tensor operand = tensor_of(read);
  return size_of(operand.dtype()) == size_of(reader.dtype()) &&
         product(operand.shape()) == product(reader.shape()) &&
         position_read(read) == flatten(reader.axes(), reader.shape());
}

/// For a kernel that is one formula.
void note_reads_in_step(Step& step, Tensor result) {
  const Expr body = result.body();
  if (is_reduction(result) || shortcut_of(body)) return;
  step.reads_in_step = step.reads;
  for (const Expr read : reads_in(body)) {
    if (!is_in_step(read, result)) std::erase(step.reads_in_step, tensor_of(read));
  }
  if (body.op() == Op::Read && guard_of(body).is_true()) step.copied = tensor_of(body);
}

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
      const auto* scatter = kernel.operation() ? kernel.operation()->as<Scatter>() : nullptr;
      if (scatter == nullptr) continue;
      const Expr result = pointer_of(kernel.operation()->results[0]);
      schedule_.pointers[kernel.operands[0]] = result;
      if (scatter->kept.defined()) kept_for_base_[kernel.operands[0]] = scatter->kept;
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
      return as_load(e, pointer_of(tensor_of(e)), position_read(e));
    });
  }

  Step step_of(const fuse::Kernel& kernel) {
    Step step{.reads = kernel.reads()};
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
      if (const auto kept = kept_for_base_.find(kernel.root());
          kept != kept_for_base_.end() && step.results.size() == 1) {
        step.reads_in_step = {step.copied = kept->second};
      } else if (kernel.stages.size() == 1) {
        note_reads_in_step(step, kernel.root());
      }
    } else if (kernel.operation()->is_control()) {
      step.control = kernel.operation();
      step.regions = mapped(kernel.bodies, [&](const fuse::Plan& body) { return region_of(body); });
      if (step.control->as<ir::Loop>() && schedulers_.is_small)
        step.is_small = schedulers_.is_small(kernel.bodies[0], step.regions[0], pointer);
    } else {
      step.body = schedulers_.indexed(*kernel.operation(), operands, results);
    }
    number_regions(step.body);
    return step;
  }

  void number_regions(Block& block) {
    for (Stmt& stmt : block) {
      if (auto* region = std::get_if<Device>(&stmt)) region->kernel = schedule_.regions++;
      for (Block* inner : blocks_of(stmt)) number_regions(*inner);
    }
  }

  const KernelSchedulers& schedulers_;
  Schedule schedule_;
  std::unordered_map<Tensor, Tensor> kept_for_base_;
};

}  // namespace

Schedule schedule_steps(const fuse::Plan& plan, const KernelSchedulers& schedulers) {
  return Stepper(schedulers).run(plan);
}

}  // namespace plait::schedule
