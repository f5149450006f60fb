// The reference evaluator: a model's formulas taken literally, with nothing optimised or compiled.
#pragma once

#include <vector>

#include "plait/plait.hpp"

namespace plait {

/// The outputs, in the model's order. Of the options, only `dims`, `seed`, `extra_outputs` and
/// `progress` matter.
PLAIT_API std::vector<Value> evaluate(const Model& model, const NamedValues& inputs,
                                      const Options& options = {});

}  // namespace plait
