#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// Divides a graph without constants into kernels, and chooses their tiles.
Plan fuse_for_cpu(const ir::Graph& graph, const target::Cpu& cpu);

}  // namespace plait::fuse
