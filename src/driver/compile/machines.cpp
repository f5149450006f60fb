#include "driver/compile/machines.hpp"

#include <cstdlib>

#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "driver/compile/trainium.hpp"
#include "driver/program/device.hpp"
#include "fuse/cpu/fuse.hpp"
#include "fuse/gpu/fuse.hpp"
#include "fuse/trainium/fuse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/gpu/passes.hpp"
#include "optimize/trainium/passes.hpp"
#include "runtime/abi.h"
#include "runtime/guard_pages.hpp"
#include "schedule/cpu/schedule.hpp"
#include "schedule/gpu/schedule.hpp"
#include "schedule/trainium/schedule.hpp"
#include "target/atomics.hpp"

namespace plait::driver {
namespace {

using fuse::Plan;
using ir::Graph;
using lower::Placement;
using target::Target;

std::vector<TargetInfo> cpu_targets() {
  return mapped(target::all_cpus(), [](const target::Cpu& cpu) {
    const std::string reason = why_cannot_run(processor_of(cpu));
    return TargetInfo{cpu.name, cpu.description, true, reason.empty(), reason};
  });
}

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
  return with_objects({.manifest = describe(forms, target)}, legal_module(forms, target.cpu),
                      target.cpu, steps);
}

Artifact generate_for_gpu(const Forms& forms, const Target& target, const Machine::Steps& steps) {
  ir::Module host;
  Artifact artifact{.device = device_kernels(forms, *target.gpu, host)};
  artifact.manifest = describe(forms, target, artifact.device->sources);
  return with_objects(std::move(artifact), host, baseline_of(target.cpu), steps);
}

const Machine& cpu_machine() {
  static const Machine machine{
      .targets = cpu_targets,
      .passes = optimize::cpu_passes(),
      .fuse = [](const Graph& graph, const Target& t) { return fuse::fuse_for_cpu(graph, t.cpu); },
      .schedule = [](const Plan& plan,
                     const Target& t) { return schedule::schedule_for_cpu(plan, t.cpu); },
      .placement = on_the_host,
      .plan_memory = plan_host_memory,
      .atomics = [](const Target&) { return Atomics::Cpu; },
      .generate = generate_for_cpu,
      .printer = kLlvmPrinter,
      .uses_host_threads = true};
  return machine;
}

const Machine& gpu_machine() {
  static const Machine machine{
      .targets = gpu_targets,
      .passes = optimize::gpu_passes(),
      .fuse = [](const Graph& graph, const Target& t) { return fuse::fuse_for_gpu(graph, *t.gpu); },
      .schedule = [](const Plan& plan,
                     const Target& t) { return schedule::schedule_for_gpu(plan, *t.gpu); },
      .placement = on_the_device,
      .plan_memory = lower::plan_memory,
      .atomics = [](const Target& t) { return target::atomics_of(t.gpu->dialect); },
      .generate = generate_for_gpu,
      .printer = kCFamilyPrinter};
  return machine;
}

const Machine& trainium_machine() {
  static const Machine machine{
      .targets = trainium_targets,
      .passes = optimize::trainium_passes(),
      .fuse = [](const Graph& graph, const Target&) { return fuse::fuse_for_trainium(graph); },
      .schedule =
          [](const Plan& plan, const Target& t) {
            return schedule::schedule_for_trainium(plan, *t.trainium);
          },
      .placement = on_the_host,
      .plan_memory = nullptr,
      .atomics = [](const Target&) { return Atomics::Cpu; },
      .generate = [](const Forms& forms, const Target& t,
                     const Machine::Steps&) { return generate_nki(forms, t); },
      .printer = kNkiPrinter};
  return machine;
}

}  // namespace

const Machine& machine_of(const Target& target) {
  return target.gpu ? gpu_machine() : target.trainium ? trainium_machine() : cpu_machine();
}

Target target_for(const Options& options) {
  const auto host = [&] {
    Options for_host = options;
    for_host.target = "cpu";
    return Target(cpu_for(for_host));
  };
  if (const auto trainium = target::find_trainium(options.target)) {
    Target target = host();
    target.trainium = trainium;
    return target;
  }
  if (names_gpu(options.target)) {
    Target target = host();
    target.gpu = gpu_named(options.target);
    target.gpu->policy = target.cpu.policy;
    return target;
  }
  return cpu_for(options);
}

std::vector<TargetInfo> all_targets() {
  std::vector<TargetInfo> all;
  for (const auto machine : {cpu_machine, gpu_machine, trainium_machine})
    append(all, machine().targets());
  return all;
}

}  // namespace plait::driver
