// What the compiler made of a model, and why: as data, and as a page.
#pragma once

#include <string>

#include "plait/plait.hpp"

namespace plait {

/// The kernels, the nodes fused into each, why neighbours stayed apart, each kernel's schedule and
/// code, and the memory plan.
struct Report {
  std::string json;  ///< Its "format" is "plait-report". docs/usage.md describes each "version".
  std::string html;  ///< One page, which needs no other file and no network.
};

/// Needs no device. Figures are for typical values of the sizes that are not pinned.
PLAIT_API Report report(const Model& model, const Options& options = {});
/// For the variant that serves these inputs, at their sizes. With `profile` the program is run and
/// each kernel timed, for a roofline plot.
PLAIT_API Report report(const Model& model, const NamedValues& inputs, const Options& options = {},
                        bool profile = false);

}  // namespace plait
