// The arrays to run a model on: those in the given files, and seeded random ones for the rest.
#pragma once

#include "cli/request.hpp"

namespace plait::cli {

/// The request's options, with its sizes pinned. Throws unless the model's inputs have those.
Options pinned_options(const Model& model, const Request& request);

/// A named size comes from a given array, else from `--dim`, else it is 1. Every choice that the
/// user did not make is reported.
NamedArrays gather_inputs(const std::vector<TensorInfo>& inputs, const Request& request);

}  // namespace plait::cli
