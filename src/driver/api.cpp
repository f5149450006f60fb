// The public interface.
#include <chrono>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/support.hpp"
#include "driver/executable.hpp"
#include "driver/pipeline.hpp"
#include "ir/print.hpp"
#include "lower/legalize.hpp"
#include "plait/plait.hpp"

namespace plait {
namespace {

ir::Graph graph_of(const Model& model, const Options& options) {
  if (options.progress) options.progress({"reading"});
  return onnx::import_model(model.impl().source, options.dims);
}

target::Cpu runnable_cpu(const Options& options) {
  target::Cpu cpu = driver::cpu_for(options);
  if (const std::string reason = target::why_cannot_run(cpu); !reason.empty())
    fail<DeviceError>("{} cannot run here: {}", cpu.name, reason);
  return cpu;
}

}  // namespace

std::string_view version() { return PLAIT_VERSION; }

Model Model::load(const std::string& path) {
  MappedFile file = map_file(path);
  return Model(std::make_shared<Impl>(Impl{{file.bytes, std::move(file.owner), path}}));
}

Model Model::from_bytes(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return Model(std::make_shared<Impl>(Impl{{*owner, owner, ""}}));
}

const std::vector<TensorInfo>& Program::inputs() const { return impl_->manifest().inputs; }
const std::vector<TensorInfo>& Program::outputs() const { return impl_->manifest().outputs; }
std::vector<KernelInfo> Program::kernels() const { return impl_->manifest().kernels; }
int Program::threads() const { return impl_->threads(); }

std::vector<Array> Program::run(const NamedArrays& inputs) const {
  return impl_->run(impl_->in_order(inputs));
}
std::vector<Array> Program::run(const std::vector<Array>& inputs) const {
  return impl_->run(inputs);
}

std::vector<double> Program::profile(const NamedArrays& inputs) const {
  using Clock = std::chrono::steady_clock;
  const std::vector<Array> arrays = impl_->in_order(inputs);
  std::vector<double> seconds(kernels().size());
  Clock::time_point last = Clock::now();
  impl_->run(arrays, {.after_launch = [&](int launch, const int64_t*) {
               const Clock::time_point now = Clock::now();
               seconds[impl_->manifest().kernel_of_launch[launch]] +=
                   std::chrono::duration<double>(now - last).count();
               last = now;
             }});
  return seconds;
}

Program compile(const Model& model, const Options& options) {
  const target::Cpu cpu = runnable_cpu(options);
  driver::Artifact artifact =
      driver::compile_graph(graph_of(model, options), cpu, options.progress).artifact;
  return Program(std::make_shared<Program::Impl>(std::move(artifact), cpu.threads));
}

std::string explain(const Model& model, Stage stage, const Options& options) {
  const target::Cpu cpu = driver::cpu_for(options);
  const ir::Graph graph = graph_of(model, options);
  if (stage == Stage::Graph) return ir::to_string(graph);
  const ir::Graph optimized = optimize::optimize(graph, cpu);
  if (stage == Stage::Optimized) return ir::to_string(optimized);
  driver::Forms forms =
      driver::translate(optimize::separate_weights(optimized).main, cpu, options.progress);
  if (stage == Stage::Fused) return fuse::to_string(forms.plan);
  if (stage == Stage::Scheduled) return ir::to_string(lower::make_mixed(forms.schedule).module);
  ir::Module& module = forms.lowered.module;
  if (stage == Stage::Lowered) return ir::to_string(module);
  lower::legalize(module, cpu);
  return stage == Stage::Source ? codegen::emit_llvm_ir(module, cpu)
                                : codegen::emit_assembly(module, cpu);
}

std::vector<Comparison> check(const Model& model, const NamedArrays& inputs, const Options& options,
                              double tolerance) {
  const target::Cpu cpu = runnable_cpu(options);
  return driver::check_graph(graph_of(model, options), inputs, cpu, tolerance, options.progress);
}

std::vector<TensorInfo> inputs_of(const Model& model) {
  const ir::Graph graph = graph_of(model, {});
  return mapped(graph.inputs, [](ir::Tensor input) {
    return driver::describe(input.label().name, input.dtype(), input.shape());
  });
}

std::vector<TargetInfo> targets() {
  return mapped(target::all_cpus(), [](const target::Cpu& cpu) {
    const std::string reason = target::why_cannot_run(cpu);
    return TargetInfo{cpu.name, cpu.description, true, reason.empty(), reason};
  });
}

}  // namespace plait
