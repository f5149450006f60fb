// What a program is compiled for.
#pragma once

#include <optional>
#include <utility>

#include "target/cpu.hpp"
#include "target/gpu.hpp"
#include "target/trainium.hpp"

namespace plait::target {

struct Target {
  /// Runs the host function, and the kernels too unless there is a GPU or a Trainium.
  Cpu cpu;
  std::optional<Gpu> gpu;
  std::optional<Trainium> trainium;

  Target(Cpu cpu, std::optional<Gpu> gpu = {})  // NOLINT(*-explicit-*)
      : cpu(std::move(cpu)), gpu(std::move(gpu)) {}

  const std::string& name() const { return gpu ? gpu->name : trainium ? trainium->name : cpu.name; }
  const Policy& policy() const { return gpu ? gpu->policy : cpu.policy; }
};

}  // namespace plait::target
