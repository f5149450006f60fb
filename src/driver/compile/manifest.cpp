// What a program says of itself.
#include <algorithm>

#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::driver {
namespace {

TensorInfo info_of(const std::string& name, DType dtype, const ir::Shape& shape) {
  return {name, dtype, mapped(shape, [](ir::Expr size) {
            if (size.is_literal()) return Dim(size.bits());
            return Dim(size.op() == ir::Op::Var ? size.name() : ir::to_string(size));
          })};
}

std::vector<std::string> origin_names(const fuse::Kernel& kernel) {
  return mapped(origins_of(kernel),
                [&](int number) { return kernel.root().context().origins()[number].name; });
}

void describe_kernels(const Forms& forms, const codegen::Sources& spelled, Manifest& manifest) {
  const ir::Module& module = forms.lowered.module;
  const std::vector<ir::Launch> launches = launches_of(module);
  std::map<std::string, std::string> sources;
  for (const codegen::KernelSource& kernel : spelled.kernels) sources[kernel.name] = kernel.text;
  for (const ir::Function& function : module.functions) {
    if (function.kind == ir::Function::Kind::Device && !sources.contains(function.name))
      sources[function.name] = ir::to_string(function);
  }
  // Those that run a whole loop come last, and are never reported.
  manifest.kernel_of_launch.resize(forms.schedule.regions);
  std::vector<const fuse::Kernel*> kernels;
  std::vector<const ir::Step*> steps;
  collect_kernels(forms.plan, kernels);
  collect_kernels(forms.schedule.main, steps);
  for (size_t number = 0; number < kernels.size(); ++number) {
    KernelInfo& info =
        manifest.kernels.emplace_back(KernelInfo{.origins = origin_names(*kernels[number])});
    ir::walk(steps[number]->body, [&](const ir::Stmt& stmt) {
      const auto* region = std::get_if<ir::Device>(&stmt);
      if (region == nullptr) return;
      manifest.kernel_of_launch[region->kernel] = static_cast<int>(number);
      if (info.name.empty()) info.name = launches[region->kernel].function;
      info.source += sources.at(launches[region->kernel].function);
    });
  }
}

}  // namespace

std::vector<ir::Launch> launches_of(const ir::Module& module) {
  std::vector<ir::Launch> launches;
  ir::walk(module.functions.front().body, [&](const ir::Stmt& stmt) {
    if (const auto* launch = std::get_if<ir::Launch>(&stmt)) launches.push_back(*launch);
  });
  std::ranges::sort(launches, {}, &ir::Launch::kernel);
  return launches;
}

std::vector<int> origins_of(const fuse::Kernel& kernel) {
  std::vector<int> numbers;
  for (const fuse::Stage& stage : kernel.stages) {
    for (int origin : stage.tensor.label().origins) add_unique(numbers, origin);
  }
  std::ranges::sort(numbers);
  return numbers;
}

GivenSizes sizes_in(const ir::Graph& graph, const std::vector<Array>& inputs) {
  GivenSizes sizes;
  for (size_t input = 0; input < inputs.size(); ++input) {
    const ir::Shape& shape = graph.inputs[input].shape();
    for (size_t axis = 0; axis < std::min(shape.size(), inputs[input].shape().size()); ++axis)
      sizes[shape[axis]] = inputs[input].shape()[axis];
  }
  return sizes;
}

std::vector<Array> inputs_for(const ir::Graph& graph, const NamedArrays& inputs) {
  return mapped(graph.inputs, [&](ir::Tensor input) { return inputs.at(input.label().name); });
}

Manifest describe(const ir::Graph& graph) {
  Manifest manifest;
  for (ir::Tensor input : graph.inputs)
    manifest.inputs.push_back(info_of(input.label().name, input.dtype(), input.shape()));
  for (const ir::Output& output : graph.outputs) {
    manifest.outputs.push_back(
        info_of(output.name, output.tensor.dtype(), mapped(output.shape, ir::simplify)));
  }
  manifest.overlaps.last_reads.resize(graph.inputs.size());
  manifest.overlaps.outputs.resize(graph.outputs.size());
  return manifest;
}

Manifest describe(const Forms& forms, const target::Target& target,
                  const codegen::Sources& sources) {
  const ir::Graph& graph = forms.plan.graph;
  Manifest manifest = describe(graph);
  manifest.target = target.name();
  manifest.overlaps = forms.lowered.overlaps;
  describe_kernels(forms, sources, manifest);

  manifest.checks = mapped(graph.context->checks(),
                           [](const std::string& message) { return CheckInfo{message}; });
  for (const ir::Fact& fact : graph.context->facts())
    manifest.checks[fact.check].is_about_sizes = true;
  return manifest;
}

}  // namespace plait::driver
