#pragma once

#include "fuse/kernel.hpp"
#include "target/gpu.hpp"

namespace plait::fuse {

/// Divides a graph without constants into kernels, whose strands each have a `nest_of`. Only
/// products are ever in a kernel with other strands. Tiles are the scheduler's to choose.
Plan fuse_for_gpu(const ir::Graph& graph, const target::Gpu& gpu);

}  // namespace plait::fuse
