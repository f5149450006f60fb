// Programmatic dependent launch. A short kernel spends as long on starting, and on its first trip
// to memory for weights, as on its work. Where kernels may overlap, both happen while the kernel
// before it runs.
#pragma once

#include <span>

#include "ir/function.hpp"
#include "target/gpu.hpp"

namespace plait::schedule::gpu {

/// An array that no kernel writes.
struct Weight {
  ir::Expr pointer;
  int64_t count;
};

/// Has each Device region of `host` fetch into L2 those of `weights` that it reads, and then
/// wait for the kernel before it.
void start_early(ir::Block& host, std::span<const Weight> weights, const target::Gpu& gpu);

}  // namespace plait::schedule::gpu
