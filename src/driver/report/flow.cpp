#include "driver/report/flow.hpp"

#include <unordered_map>

#include "base/support.hpp"

namespace plait::driver {
namespace {

constexpr const char* kAcrossControl = "the host runs a branch or a loop between them";
constexpr const char* kUnrecorded = "this target's fuser recorded no reason";

class Tracer {
 public:
  explicit Tracer(const fuse::Plan& plan) : inputs_(plan.graph.inputs) {
    visit(plan, {});
    for (const ir::Output& output : plan.graph.outputs) {
      const ir::Tensors made = filtered(
          sources_of(output.tensor), [&](ir::Tensor tensor) { return writer_.contains(tensor); });
      flow_.writers.push_back(mapped(made, [&](ir::Tensor tensor) { return writer_.at(tensor); }));
    }
  }

  Flow take() { return std::move(flow_); }

 private:
  void visit(const fuse::Plan& plan, const std::vector<std::string>& within) {
    for (const fuse::Kernel& kernel : plan.kernels) {
      if (kernel.operation() != nullptr && kernel.operation()->is_control()) {
        visit_bodies(kernel, within);
      } else {
        add(kernel, within);
      }
    }
  }

  void visit_bodies(const fuse::Kernel& control, std::vector<std::string> within) {
    const ir::Operation& operation = *control.operation();
    within.emplace_back();
    for (const fuse::Plan& body : control.bodies) {
      within.back() = operation.as<ir::Loop>() != nullptr ? "a loop"
                      : &body == &control.bodies.front()  ? "a branch's first body"
                                                          : "a branch's second body";
      for (size_t n = 0; n < body.graph.inputs.size(); ++n)
        passed_[body.graph.inputs[n]] = sources_of(operation.operands[n]);
      visit(body, within);
      for (size_t n = 0; n < operation.results.size(); ++n) {
        for (ir::Tensor source : sources_of(body.graph.outputs[n].tensor))
          add_unique(passed_[operation.results[n]], source);
      }
    }
  }

  void add(const fuse::Kernel& kernel, const std::vector<std::string>& within) {
    const auto number = static_cast<int>(flow_.kernels.size());
    Flow::Place& place = flow_.kernels.emplace_back(Flow::Place{.within = within});
    for (ir::Tensor operand : kernel.reads()) {
      const auto refusal = std::ranges::find(kernel.refusals, operand, &fuse::Refusal::operand);
      for (ir::Tensor source : sources_of(operand)) {
        if (const int input = position_of(inputs_, source); input >= 0)
          add_unique(place.inputs, input);
        if (!writer_.contains(source)) continue;
        const std::string reason = refusal != kernel.refusals.end() ? refusal->reason
                                   : source != operand              ? kAcrossControl
                                                                    : kUnrecorded;
        flow_.edges.push_back({writer_.at(source), number, source, reason});
      }
    }
    for (const fuse::Stage& stage : kernel.stages) writer_[stage.tensor] = number;
  }

  ir::Tensors sources_of(ir::Tensor tensor) const {
    const auto passed = passed_.find(tensor);
    return passed != passed_.end() ? passed->second : ir::Tensors{tensor};
  }

  const ir::Tensors& inputs_;
  Flow flow_;
  std::unordered_map<ir::Tensor, int> writer_;
  /// What a body's input, or the result of a branch or a loop, may be another name for.
  std::unordered_map<ir::Tensor, ir::Tensors> passed_;
};

}  // namespace

Flow flow_of(const fuse::Plan& plan) { return Tracer(plan).take(); }

}  // namespace plait::driver
