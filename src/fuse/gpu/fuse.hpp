#pragma once

#include "fuse/kernel.hpp"
#include "target/gpu.hpp"

namespace plait::fuse {

/// Divides a graph without constants into kernels, each of which has a `nest_of`. Their tiles are
/// the scheduler's to choose.
Plan fuse_for_gpu(const ir::Graph& graph, const target::Gpu& gpu);

}  // namespace plait::fuse
