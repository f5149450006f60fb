#include "driver/pipeline.hpp"

#include <cstdlib>

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "driver/device.hpp"
#include "driver/sources.hpp"
#include "driver/trainium.hpp"
#include "fuse/gpu/fuse.hpp"
#include "fuse/tiles.hpp"
#include "ir/verify.hpp"
#include "lower/arrays.hpp"
#include "lower/atomics.hpp"
#include "lower/legalize.hpp"
#include "runtime/abi.h"
#include "runtime/guard_pages.hpp"
#include "schedule/cpu/schedule.hpp"
#include "schedule/gpu/schedule.hpp"
#include "schedule/tile/schedule.hpp"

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

target::Target target_for(const Options& options) {
  const auto trainium = target::find_trainium(options.target);
  if (!trainium && !target::names_gpu(options.target.substr(0, options.target.find('@'))))
    return cpu_for(options);
  Options for_host = options;
  for_host.target = "cpu";
  target::Target target(cpu_for(for_host));
  target.trainium = trainium;
  if (trainium) return target;
  target.gpu = gpu_named(options.target);
  target.gpu->policy = target.cpu.policy;
  return target;
}

lower::Placement placement_for(const target::Target& target) {
  if (!target.gpu) return lower::Placement::Host;
  const char* setting = std::getenv("PLAIT_SEPARATE_BUFFERS");
  const bool is_set = setting != nullptr && *setting != '\0' && *setting != '0';
  return is_set ? lower::Placement::Apart : lower::Placement::Device;
}

Forms translate(const ir::Graph& graph, const target::Target& target, const Reporter& report) {
  Forms forms;
  ir::verify(graph);
  announce(report, {"fusing"});
  forms.plan = target.gpu        ? fuse::fuse_for_gpu(graph, *target.gpu)
               : target.trainium ? fuse::fuse_for_tiles(graph)
                                 : fuse::fuse(graph, target.cpu);
  fuse::verify(forms.plan);
  announce(report, {"scheduling"});
  forms.schedule = target.gpu        ? schedule::schedule_for_gpu(forms.plan, *target.gpu)
                   : target.trainium ? schedule::schedule_for_tiles(forms.plan, *target.trainium)
                                     : schedule::schedule_for_cpu(forms.plan, target.cpu);
  forms.lowered = lower::make_mixed(forms.schedule, placement_for(target));
  ir::Function& mixed = forms.lowered.module.functions.front();
  if (target.trainium) {
    lower::leave_memory_to_arrays(mixed.body);
  } else if (!target.gpu && runtime::wants_guard_pages()) {
    lower::plan_memory(mixed, lower::Placement::Apart);
  } else {
    lower::plan_memory(mixed, forms.lowered.placement);
  }
  lower::split_host_and_device(forms.lowered.module);
  ir::verify(forms.lowered.module);
  lower::verify_atomics(forms.lowered.module);
  return forms;
}

Forms forms_of(const ir::Graph& graph, const target::Target& target, const Reporter& report) {
  return translate(optimize::separate_weights(optimize::optimize(graph, target)).main, target,
                   report);
}

Artifact generate(const Forms& forms, const target::Target& target,
                  const std::function<void(int, int)>& progress) {
  if (target.trainium) return generate_nki(forms, target);
  Artifact artifact;
  ir::Module module;
  if (target.gpu) {
    artifact.device = device_kernels(forms, *target.gpu, module);
    artifact.manifest = describe(forms, target, artifact.device->sources);
  } else {
    module = forms.lowered.module;
    lower::legalize(module, target.cpu);
    artifact.manifest = describe(forms, target);
  }
  const target::Cpu cpu = target.gpu ? baseline_of(target.cpu) : target.cpu;
  artifact.processor = processor_of(cpu);
  artifact.objects = codegen::emit_objects(module, cpu, plait_available_threads(), progress);
  return artifact;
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
