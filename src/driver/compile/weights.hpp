#pragma once

#include "driver/compile/weight_keys.hpp"
#include "driver/program/weight_table.hpp"
#include "optimize/optimize.hpp"

namespace plait::driver {

/// One for each of the constants. Only those that the process does not hold yet are made.
std::vector<Weight> prepare_weights(const optimize::Separated& graphs,
                                    const std::vector<Digest>& keys, int threads);

/// Of a tensor whose shape is fixed.
int64_t bytes_in(ir::Tensor weight);

}  // namespace plait::driver
