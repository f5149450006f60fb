// A kind of machine is one row: what it puts between the forms that all of them share. The rest of
// the compiler reads the row, and never asks which one it has. tools/check_layers.py sees to that.
#pragma once

#include "base/atomics.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/compile/sources.hpp"

namespace plait::driver {

struct Machine {
  using Steps = std::function<void(int done, int total)>;

  /// Its targets, and which of them can run here.
  std::vector<TargetInfo> (*targets)();
  optimize::Passes passes;
  fuse::Plan (*fuse)(const ir::Graph& graph, const target::Target& target);
  ir::Schedule (*schedule)(const fuse::Plan& plan, const target::Target& target);
  /// Where tensors go, which the environment can change for the sake of tools that check memory.
  lower::Placement (*placement)();
  /// Null if each kernel allocates its own result.
  void (*plan_memory)(ir::Function& mixed, lower::Placement placement);
  Atomics (*atomics)(const target::Target& target);
  /// The artifact, but for its weights.
  Artifact (*generate)(const Forms& forms, const target::Target& target, const Steps& steps);
  const Printer& printer;
  /// Whether its kernels run on the threads of `Target::cpu`.
  bool uses_host_threads = false;
};

const Machine& machine_of(const target::Target& target);

/// Those of every machine.
std::vector<TargetInfo> all_targets();

}  // namespace plait::driver
