// Kernels for Trainium. Each has one result, and all its stages together are one formula: index
// equations give every stage a single place in the result's axes and the reductions' own.
#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// Divides a graph without constants into kernels, each solved as a Formula or as HostWork.
Plan fuse_for_trainium(const ir::Graph& graph);

}  // namespace plait::fuse
