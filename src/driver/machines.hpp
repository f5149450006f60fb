// A kind of machine is one row: what it puts between the forms that all of them share.
#pragma once

#include "driver/pipeline.hpp"

namespace plait::driver {

struct Machine {
  using Steps = std::function<void(int done, int total)>;

  optimize::Passes passes;
  fuse::Plan (*fuse)(const ir::Graph& graph, const target::Target& target);
  ir::Schedule (*schedule)(const fuse::Plan& plan, const target::Target& target);
  /// Where tensors go, which the environment can change for the sake of tools that check memory.
  lower::Placement (*placement)();
  void (*plan_memory)(ir::Function& mixed, lower::Placement placement);
  /// The artifact, but for its weights.
  Artifact (*generate)(const Forms& forms, const target::Target& target, const Steps& steps);
};

const Machine& machine_of(const target::Target& target);

}  // namespace plait::driver
