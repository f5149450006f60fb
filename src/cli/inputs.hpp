// The values to run a model on: those in the given files, and made-up ones for the rest.
#pragma once

#include "cli/request.hpp"

namespace plait::cli {

/// The request's options, with its sizes pinned. Throws unless the model's inputs have those.
Options pinned_options(const Model& model, const Request& request);

/// One line of notes tells of the choices that the user did not make.
NamedValues gather_values(const Model& model, const Request& request);
NamedValues gather_values(const Program& library, const Request& request);

}  // namespace plait::cli
