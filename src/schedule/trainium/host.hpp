// A formula that the chip cannot compute, as operations on whole arrays for the host.
#pragma once

#include "ir/function.hpp"
#include "schedule/steps.hpp"

namespace plait::schedule::tile {

/// The body of a function that makes the tensor. Only the axes of a reduction are loops.
ir::Block compute_on_host(ir::Tensor tensor, const PointerOf& pointer_of);
/// Likewise, when it has no elements.
ir::Block empty_on_host(ir::Tensor tensor, const PointerOf& pointer_of);
/// Host code with such a function for each of a kernel's stages.
ir::Block stages_on_host(const fuse::Kernel& kernel, const PointerOf& pointer_of);

}  // namespace plait::schedule::tile
