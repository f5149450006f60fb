// Printing and verifying plans.
#include "fuse/kernel.hpp"

#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

std::string stage_text(const Stage& stage) {
  const auto text = [](const Span& span) { return to_string(span); };
  const std::string region = stage.spans.empty() ? "" : " [" + join(stage.spans, ", ", text) + "]";
  return fmt::format("  {}{} {}\n", stage.is_result ? "result" : "temporary", region,
                     ir::to_string(stage.tensor));
}

std::string plan_text(const Plan& plan, int& number) {
  std::string text;
  for (const Kernel& kernel : plan.kernels) {
    const bool is_control = kernel.operation() != nullptr && kernel.operation()->is_control();
    text += is_control ? "host\n"
                       : fmt::format("kernel {} over {}\n", number++,
                                     ir::to_string(kernel.root().shape()));
    for (const Stage& stage : kernel.stages) {
      text += stage_text(stage);
      if (const std::string reason = why_untiled(kernel, stage.tensor); !reason.empty())
        text += fmt::format("    not tiled: {}\n", reason);
    }
    if (kernel.solution) text += kernel.solution->text(kernel);
    for (const Plan& body : kernel.bodies) text += braced(plan_text(body, number));
  }
  return text;
}

}  // namespace

bool Kernel::computes(Tensor tensor) const {
  return std::ranges::find(stages, tensor, &Stage::tensor) != stages.end();
}

Tensors Kernel::reads() const {
  Tensors all;
  for (const Stage& stage : stages) {
    const bool is_formula = stage.tensor.kind() == TensorKind::Compute;
    for (Tensor operand : is_formula ? stage.tensor.operands() : operands) {
      if (!computes(operand)) add_unique(all, operand);
    }
  }
  return all;
}

bool is_contraction(Tensor tensor) {
  const auto product =
      is_reduction(tensor) ? as_product(tensor.body(), tensor.axes()) : std::nullopt;
  return product && !product->unshared().empty();
}

std::string why_untiled(const Kernel& kernel, Tensor stage) {
  return kernel.solution && is_contraction(stage) ? kernel.solution->why_untiled(kernel, stage)
                                                  : "";
}

void collect_kernels(const Plan& plan, std::vector<const Kernel*>& kernels) {
  for (const Kernel& kernel : plan.kernels) {
    if (kernel.operation() == nullptr || !kernel.operation()->is_control())
      kernels.push_back(&kernel);
    for (const Plan& body : kernel.bodies) collect_kernels(body, kernels);
  }
}

std::string to_string(const Span& span) {
  if (span.is_whole()) return ":";
  std::string text = fmt::format("t{}", span.axis);
  if (span.stride != 1) text = fmt::format("{}*{}", span.stride, text);
  if (span.low != 0 || span.high != 0) text += fmt::format("{:+}..{:+}", span.low, span.high);
  return span.divisor == 1 ? text : fmt::format("({})/{}", text, span.divisor);
}

std::string to_string(const Plan& plan) {
  int number = 0;
  return plan_text(plan, number);
}

void verify(const Plan& plan) {
  std::unordered_set<Tensor> in_memory;
  for (const Kernel& kernel : plan.kernels) {
    for (const Plan& body : kernel.bodies) verify(body);
    ensure(kernel.stages.back().is_result, "the kernel of {} leaves nothing",
           name_of(kernel.root()));
    std::unordered_set<Tensor> in_kernel;
    for (const Stage& stage : kernel.stages) {
      const std::string name = name_of(stage.tensor);
      for (Tensor operand : stage.tensor.operands()) {
        const bool is_ready = operand.kind() == TensorKind::Input || in_memory.contains(operand) ||
                              in_kernel.contains(operand);
        ensure(is_ready, "{} reads {} before it is computed", name, name_of(operand));
      }
      in_kernel.insert(stage.tensor);
      if (stage.is_result)
        ensure(in_memory.insert(stage.tensor).second, "{} is computed twice", name);
    }
    if (kernel.solution) kernel.solution->verify(kernel);
  }
  for (const Output& output : plan.graph.outputs)
    ensure(in_memory.contains(output.tensor), "the output {} is not computed", quote(output.name));
}

}  // namespace plait::fuse
