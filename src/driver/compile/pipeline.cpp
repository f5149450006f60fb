#include "driver/compile/pipeline.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/machines.hpp"
#include "driver/compile/weights.hpp"
#include "frontend/last_rows.hpp"
#include "ir/verify.hpp"
#include "lower/arrays.hpp"
#include "lower/atomics.hpp"
#include "optimize/narrowed.hpp"
#include "runtime/abi.h"

namespace plait::driver {
namespace {

constexpr int kMostThreads = 4096;

void announce(const Reporter& report, const Progress& progress) {
  if (report) report(progress);
}

target::Precision precision_named(const std::string& name) {
  constexpr std::string_view kNames[] = {"f32", "tf32", "f16", "bf16"};
  const int position = position_of(kNames, name);
  if (position < 0)
    fail<InputError>("precision is {}; it must be f32, tf32, f16 or bf16", quote(name));
  return static_cast<target::Precision>(position);
}

DType narrow_type(const Options& options) {
  if (options.precision != "f16" && options.precision != "bf16") {
    fail<InputError>("precision is {}; to narrow inputs or outputs, it must be f16 or bf16",
                     quote(options.precision));
  }
  return options.precision == "f16" ? DType::F16 : DType::BF16;
}

}  // namespace

frontend::Signature signature_for(const frontend::Source& source, const Options& options) {
  frontend::Signature signature = source.signature(options.dims);
  for (auto* tensors : {&signature.inputs, &signature.outputs}) {
    for (TensorInfo& tensor : *tensors) {
      if (contains(options.narrowed, tensor.name)) tensor.dtype = narrow_type(options);
    }
  }
  return signature;
}

frontend::Imported import_model(const frontend::Source& source, const Options& options,
                                const NamedValues* call) {
  frontend::Imported imported = source.with_outputs(options.extra_outputs)
                                    .import({options.dims, options.seed, call, options.hints});
  frontend::keep_last_rows(imported.graph, options.last_row_only);
  if (!options.narrowed.empty())
    imported.graph = optimize::narrow_edges(imported.graph, options.narrowed, narrow_type(options));
  return imported;
}

target::Cpu cpu_for(const Options& options) {
  if (options.threads < 0 || options.threads > kMostThreads) {
    fail<InputError>("threads is {}; it must be from 1 to {}, or 0 for all that are available",
                     options.threads, kMostThreads);
  }
  target::Cpu cpu = target::find_cpu(options.target);
  cpu.threads = options.threads > 0 ? options.threads : plait_available_threads();
  cpu.policy = {options.deterministic, options.exact, precision_named(options.precision)};
  return cpu;
}

lower::Placement placement_for(const target::Target& target) {
  return machine_of(target).placement();
}

ir::Graph optimized(const ir::Graph& graph, const target::Target& target) {
  return optimize::optimize(graph, target, machine_of(target).passes);
}

Forms translate(const ir::Graph& graph, const target::Target& target, const Reporter& report) {
  const Machine& machine = machine_of(target);
  Forms forms;
  ir::verify(graph);
  announce(report, {"fusing"});
  forms.plan = machine.fuse(graph, target);
  fuse::verify(forms.plan);
  announce(report, {"scheduling"});
  forms.schedule = machine.schedule(forms.plan, target);
  ir::verify(forms.schedule);
  forms.lowered = lower::make_mixed(forms.schedule, machine.placement());
  ir::Function& mixed = forms.lowered.module.functions.front();
  if (machine.plan_memory != nullptr) {
    machine.plan_memory(mixed, forms.lowered.placement);
  } else {
    lower::leave_memory_to_arrays(mixed.body);
  }
  lower::split_host_and_device(forms.lowered.module);
  ir::verify(forms.lowered.module);
  lower::verify_atomics(forms.lowered.module);
  return forms;
}

Forms forms_of(const ir::Graph& graph, const target::Target& target, const Reporter& report) {
  return translate(optimize::separate_weights(optimized(graph, target)).main, target, report);
}

Artifact generate(const Forms& forms, const target::Target& target,
                  const std::function<void(int, int)>& progress) {
  return machine_of(target).generate(forms, target, progress);
}

Compilation compile_graph(const ir::Graph& graph, const target::Target& target,
                          const Reporter& report) {
  ir::verify(graph);
  announce(report, {"optimizing"});
  const optimize::Separated graphs = optimize::separate_weights(optimized(graph, target));
  WeightMaker weights(graphs);
  Compilation result{.forms = translate(graphs.main, target, report)};
  result.artifact = generate(result.forms, target, [&](int done, int total) {
    announce(report, {"generating code", done, total});
  });
  announce(report, {"preparing weights"});
  result.artifact.weights = weights.finish(target.cpu.threads);
  return result;
}

}  // namespace plait::driver
