// The arrays to run a model on: those in the given files, and seeded random ones for the rest.
#pragma once

#include "cli/request.hpp"

namespace plait::cli {

/// Throws unless each name in `dims` is a size of one of the inputs.
void check_size_names(const std::vector<TensorInfo>& inputs, const Sizes& dims);

/// A named size comes from a given array, else from `--dim`, else it is 1. Every choice that the
/// user did not make is reported.
NamedArrays gather_inputs(const std::vector<TensorInfo>& inputs, const Request& request);

}  // namespace plait::cli
