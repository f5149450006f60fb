// The end of the pipeline for Trainium, where the artifact is a Python module.
#pragma once

#include "driver/pipeline.hpp"
#include "plait/nki.hpp"

namespace plait::driver {

/// The artifact, but for its weights.
Artifact generate_nki(const Forms& forms, const target::Target& target);

/// The module, and its weights.
std::vector<SourceFile> nki_files(const ir::Graph& graph, const target::Target& target,
                                  const Reporter& report);

/// The formulas of a plan that the host computes, one to a line under a heading; or nothing.
std::string describe_host_work(const fuse::Plan& plan);

/// Empty if this process can run Python modules.
std::string why_nki_cannot_run();
NkiOutcome run_nki(const NkiModule& module, const std::vector<Array>& inputs);
std::vector<TargetInfo> trainium_targets();

}  // namespace plait::driver
