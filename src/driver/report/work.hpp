#pragma once

#include "ir/graph.hpp"
#include "plait/limits.hpp"
#include "target/target.hpp"

namespace plait::driver {

/// With the sizes that the graph's inputs have in `inputs`.
std::vector<KernelWork> work_of_kernels(const ir::Graph& graph, const NamedArrays& inputs,
                                        const target::Target& target);

}  // namespace plait::driver
