#include "fuse/groups.hpp"

#include <algorithm>

#include "base/support.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

std::string why_alone(const Operation& operation) {
  if (operation.is_control()) return "the host runs a branch or a loop between them";
  if (operation.as<Sort>() != nullptr) return "a sort has a kernel to itself";
  return std::string(operation.as<Scan>() != nullptr ? "a scan" : "a scatter") +
         " has a kernel to itself, which at most computes cheap operands of one axis";
}

}  // namespace

Groups::Groups(const Graph& graph) {
  for (const Output& output : graph.outputs) outputs_.insert(output.tensor);
  for (Tensor tensor : graph.tensors()) {
    readers_.try_emplace(tensor);
    for (Tensor operand : tensor.operands()) readers_[operand].push_back(tensor);
    home_[tensor] = tensor.id();
    if (tensor.kind() == TensorKind::Compute) groups_[tensor.id()] = {tensor};
    const Operation* operation = operation_of(tensor);
    if (operation != nullptr && tensor == operation->results[0])
      operations_[tensor.id()] = operation;
  }
  // A base that a call may do without belongs to its scatter, so that nothing else is skipped.
  for (const auto& [id, operation] : operations_) {
    const auto* scatter = operation->as<Scatter>();
    if (scatter == nullptr || !scatter->kept.defined()) continue;
    const Tensor base = operation->operands[0];
    if (readers(base).size() == 1 && may_overwrite_base(*operation) && groups_.erase(base.id()) > 0)
      home_[base] = id;
  }
}

std::vector<int> Groups::ids() const {
  return mapped(groups_, [](const auto& entry) { return entry.first; });
}

std::optional<int> Groups::first_reader(const Tensors& tensors) const {
  int first = INT32_MAX;
  for (Tensor tensor : tensors) {
    for (Tensor reader : readers(tensor)) {
      if (home_of(reader) != home_of(tensor)) first = std::min(first, home_of(reader));
    }
  }
  return contains(first) ? std::optional(first) : std::nullopt;
}

std::optional<Stages> Groups::joined(const std::vector<int>& ids) const {
  const int last = std::ranges::max(ids);
  Stages stages;
  for (int id : ids) {
    for (Tensor tensor : tensors(id)) {
      Stage& stage = stages.emplace_back(Stage{tensor, {}, outputs_.contains(tensor)});
      for (Tensor reader : readers(tensor)) {
        if (plait::contains(ids, home_of(reader))) continue;
        if (home_of(reader) < last) return std::nullopt;
        stage.is_result = true;
      }
    }
  }
  std::ranges::sort(stages, {}, [](const Stage& stage) { return stage.tensor.id(); });
  return stages;
}

void Groups::merge(const std::vector<int>& ids) {
  Tensors all;
  for (int id : ids) append(all, groups_.extract(id).mapped());
  std::ranges::sort(all, {}, &Tensor::id);
  for (Tensor tensor : all) home_[tensor] = all.back().id();
  groups_[all.back().id()] = all;
}

void Groups::refuse(const std::vector<int>& ids, const std::string& reason) {
  ++refused_;
  for (int id : ids) {
    for (Tensor tensor : tensors(id)) {
      for (Tensor reader : readers(tensor)) {
        if (home_of(reader) != id && plait::contains(ids, home_of(reader)))
          refusals_[{tensor.id(), reader.id()}] = {refused_, reason};
      }
    }
  }
}

std::string Groups::why_apart(Tensor operand, const Kernel& reader) const {
  if (const Operation* operation = operation_of(operand)) return why_alone(*operation);
  if (const Operation* operation = reader.operation()) return why_alone(*operation);
  if (!home_.contains(reader.root()) || !contains(home_of(reader.root())))
    return "a scatter updates its base in place, and this is the copy that it updates";
  std::pair<int, std::string> latest{
      0, "a kernel can join only its first reader, and this was not the first"};
  for (const Stage& stage : reader.stages) {
    const auto refusal = refusals_.find({operand.id(), stage.tensor.id()});
    if (refusal != refusals_.end()) latest = std::max(latest, refusal->second);
  }
  return latest.second;
}

bool Groups::may_overwrite_base(const Operation& scatter) const {
  const Tensor base = scatter.operands[0];
  const Operation* producer = operation_of(base);
  const bool is_ours =
      producer != nullptr ? !producer->is_control() : base.kind() == TensorKind::Compute;
  // Only formulas are sure to be: a loop may pass an operand on as its result.
  const auto is_done_with_it = [&](Tensor reader) {
    if (const Operation* operation = operation_of(reader)) return operation == &scatter;
    return home_of(reader) < scatter.results[0].id();
  };
  return is_ours && !outputs_.contains(base) &&
         std::ranges::all_of(readers(base), is_done_with_it) &&
         std::ranges::count(scatter.operands, base) == 1;
}

std::vector<Kernel> Groups::kernels(const std::function<Kernel(Stages)>& kernel_of,
                                    const std::function<Plan(const Graph&)>& plan_of) const {
  std::map<int, std::vector<Kernel>> by_id;
  for (int id : ids()) by_id[id] = {kernel_of(*joined({id}))};
  for (const auto& [id, operation] : operations_) {
    Kernel kernel{.stages = mapped(operation->results, [](Tensor t) { return Stage{t, {}, true}; }),
                  .operands = operation->operands,
                  .bodies = mapped(operation->bodies, plan_of)};
    if (operation->as<Scatter>() != nullptr && !may_overwrite_base(*operation)) {
      Tensor& base = kernel.operands[0];
      base = define(base.context(), base.shape(), [&](const Exprs& i) { return base(i); });
      base.label().origins = operation->results[0].label().origins;
      by_id[id].push_back(kernel_of({{base, {}, true}}));
    } else if (operation->as<Scatter>() != nullptr && home_of(kernel.operands[0]) == id) {
      by_id[id].push_back(kernel_of({{kernel.operands[0], {}, true}}));
    }
    by_id[id].push_back(std::move(kernel));
  }
  std::vector<Kernel> all;
  for (const auto& [id, some] : by_id) append(all, some);
  for (Kernel& kernel : all) {
    for (Tensor operand : kernel.reads()) {
      if (operand.kind() != TensorKind::Input)
        kernel.refusals.push_back({operand, why_apart(operand, kernel)});
    }
  }
  return all;
}

}  // namespace plait::fuse
