#include "driver/machines.hpp"

#include <cstdlib>

#include "codegen/llvm/codegen.hpp"
#include "driver/sources.hpp"
#include "driver/trainium.hpp"
#include "fuse/cpu/fuse.hpp"
#include "fuse/gpu/fuse.hpp"
#include "fuse/trainium/fuse.hpp"
#include "lower/arrays.hpp"
#include "lower/legalize.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/gpu/passes.hpp"
#include "optimize/trainium/passes.hpp"
#include "runtime/abi.h"
#include "runtime/guard_pages.hpp"
#include "schedule/cpu/schedule.hpp"
#include "schedule/gpu/schedule.hpp"
#include "schedule/trainium/schedule.hpp"

namespace plait::driver {
namespace {

using fuse::Plan;
using ir::Graph;
using lower::Placement;
using target::Target;

Placement on_the_host() { return Placement::Host; }

Placement on_the_device() {
  const char* setting = std::getenv("PLAIT_SEPARATE_BUFFERS");
  const bool is_set = setting != nullptr && *setting != '\0' && *setting != '0';
  return is_set ? Placement::Apart : Placement::Device;
}

void plan_host_memory(ir::Function& mixed, Placement placement) {
  lower::plan_memory(mixed, runtime::wants_guard_pages() ? Placement::Apart : placement);
}

Artifact with_objects(Artifact artifact, const ir::Module& module, const target::Cpu& cpu,
                      const Machine::Steps& steps) {
  artifact.processor = processor_of(cpu);
  artifact.objects = codegen::emit_objects(module, cpu, plait_available_threads(), steps);
  return artifact;
}

Artifact generate_for_cpu(const Forms& forms, const Target& target, const Machine::Steps& steps) {
  ir::Module module = forms.lowered.module;
  lower::legalize(module, target.cpu);
  return with_objects({.manifest = describe(forms, target)}, module, target.cpu, steps);
}

Artifact generate_for_gpu(const Forms& forms, const Target& target, const Machine::Steps& steps) {
  ir::Module host;
  Artifact artifact{.device = device_kernels(forms, *target.gpu, host)};
  artifact.manifest = describe(forms, target, artifact.device->sources);
  return with_objects(std::move(artifact), host, baseline_of(target.cpu), steps);
}

}  // namespace

const Machine& machine_of(const Target& target) {
  static const Machine cpu{
      .passes = optimize::cpu_passes(),
      .fuse = [](const Graph& graph, const Target& t) { return fuse::fuse_for_cpu(graph, t.cpu); },
      .schedule = [](const Plan& plan,
                     const Target& t) { return schedule::schedule_for_cpu(plan, t.cpu); },
      .placement = on_the_host,
      .plan_memory = plan_host_memory,
      .generate = generate_for_cpu};
  static const Machine gpu{
      .passes = optimize::gpu_passes(),
      .fuse = [](const Graph& graph, const Target& t) { return fuse::fuse_for_gpu(graph, *t.gpu); },
      .schedule = [](const Plan& plan,
                     const Target& t) { return schedule::schedule_for_gpu(plan, *t.gpu); },
      .placement = on_the_device,
      .plan_memory = lower::plan_memory,
      .generate = generate_for_gpu};
  static const Machine trainium{
      .passes = optimize::trainium_passes(),
      .fuse = [](const Graph& graph, const Target&) { return fuse::fuse_for_trainium(graph); },
      .schedule =
          [](const Plan& plan, const Target& t) {
            return schedule::schedule_for_trainium(plan, *t.trainium);
          },
      .placement = on_the_host,
      .plan_memory = [](ir::Function& mixed,
                        Placement) { lower::leave_memory_to_arrays(mixed.body); },
      .generate = [](const Forms& forms, const Target& t,
                     const Machine::Steps&) { return generate_nki(forms, t); }};
  return target.gpu ? gpu : target.trainium ? trainium : cpu;
}

}  // namespace plait::driver
