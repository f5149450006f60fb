// Looking inside the stage `optimized`, one pass at a time.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// The names of the target's passes from graph to graph, in order.
PLAIT_API std::vector<std::string> passes(const Options& options = {});

/// The model as text, after the pass of that name. With `inputs`, it is the variant that serves
/// them.
PLAIT_API std::string explain_after(const Model& model, std::string_view pass,
                                    const Options& options = {},
                                    const std::optional<NamedValues>& inputs = {});

}  // namespace plait
