#include "driver/pipeline.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "fuse/gpu/fuse.hpp"
#include "ir/verify.hpp"
#include "lower/atomics.hpp"
#include "lower/legalize.hpp"
#include "runtime/abi.h"
#include "schedule/cpu/schedule.hpp"
#include "schedule/gpu/schedule.hpp"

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

}  // namespace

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

Forms translate(const ir::Graph& graph, const target::Target& target, const Reporter& report) {
  Forms forms;
  ir::verify(graph);
  announce(report, {"fusing"});
  forms.plan = target.gpu ? fuse::fuse_for_gpu(graph, *target.gpu) : fuse::fuse(graph, target.cpu);
  fuse::verify(forms.plan);
  announce(report, {"scheduling"});
  forms.schedule = target.gpu ? schedule::schedule_for_gpu(forms.plan, *target.gpu)
                              : schedule::schedule_for_cpu(forms.plan, target.cpu);
  forms.lowered = lower::make_mixed(forms.schedule);
  lower::plan_memory(forms.lowered.module.functions.front());
  lower::split_host_and_device(forms.lowered.module);
  ir::verify(forms.lowered.module);
  lower::verify_atomics(forms.lowered.module);
  return forms;
}

Artifact generate(const Forms& forms, const target::Target& target,
                  const std::function<void(int, int)>& progress) {
  ir::Module module = forms.lowered.module;
  lower::legalize(module, target.cpu);
  return {describe(forms, target),
          codegen::emit_objects(module, target.cpu, plait_available_threads(), progress)};
}

Compilation compile_graph(const ir::Graph& graph, const target::Target& target,
                          const Reporter& report) {
  ir::verify(graph);
  announce(report, {"optimizing"});
  const optimize::Separated graphs = optimize::separate_weights(optimize::optimize(graph, target));
  Compilation result{.forms = translate(graphs.main, target, report)};
  result.artifact = generate(result.forms, target, [&](int done, int total) {
    announce(report, {"generating code", done, total});
  });
  announce(report, {"preparing weights"});
  result.artifact.weights = prepare_weights(graphs, result.forms.lowered.weight_offsets, target);
  return result;
}

}  // namespace plait::driver
