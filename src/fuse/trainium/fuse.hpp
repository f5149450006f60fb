// Kernels for a tile machine. Each has one result, and all its stages together are one formula:
// index equations give every stage a single place in the result's axes and the reductions' own.
#pragma once

#include "fuse/kernel.hpp"

namespace plait::fuse {

/// Divides a graph without constants into kernels. A formula that needs the host stays alone.
Plan fuse_for_trainium(const ir::Graph& graph);

/// A kernel's result at `axes`, in terms of tensors outside it. Reductions may nest. One that runs
/// along the same elements as another, or as one of `axes`, binds that very axis again, so that
/// equal values are equal expressions. So do not substitute into it blindly.
struct Formula {
  ir::Exprs axes;
  ir::Expr value;
};
Formula formula_of(const Kernel& kernel);

}  // namespace plait::fuse
