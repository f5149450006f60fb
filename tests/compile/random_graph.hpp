// Seeded random expressions and graphs, for comparing compiled programs with the evaluator.
#pragma once

#include <cstdint>
#include <random>

#include "ir/graph.hpp"

namespace plait::testing {

/// One tensor: a random elementwise formula of several types, over broadcast inputs.
ir::Graph random_formula(uint64_t seed);

/// A few maps, views, pads, windows, reductions and contractions, at ragged and symbolic sizes.
ir::Graph random_graph(uint64_t seed);

}  // namespace plait::testing
