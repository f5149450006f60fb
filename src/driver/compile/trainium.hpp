// The end of the pipeline for Trainium, where the artifact is a Python module.
#pragma once

#include "driver/compile/pipeline.hpp"
#include "plait/nki.hpp"

namespace plait::driver {

/// The artifact, but for its weights.
Artifact generate_nki(const Forms& forms, const target::Target& target);

/// The artifact's module, with its weights in one blob, where the artifact's then lie too.
NkiModule module_with_weights(Artifact& artifact);

/// Empty if this process can run Python modules.
std::string why_nki_cannot_run();
NkiOutcome run_nki(const NkiModule& module, const std::vector<Array>& inputs);
std::vector<TargetInfo> trainium_targets();

}  // namespace plait::driver
