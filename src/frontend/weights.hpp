// Weights that the user gives by name, in place of a model's own constants or of its inputs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "plait/value.hpp"

namespace plait::frontend {

using Weights = std::map<std::string, Array>;

/// "f32[batch, 3]"
std::string type_text(const TensorInfo& info);

/// An InputError unless the array has the type and the fixed sizes of what it is given for.
void require_fit(const Array& array, const TensorInfo& declared);
/// An InputError unless each weight has one of these names.
void require_known(const Weights& weights, const std::vector<std::string>& names);

}  // namespace plait::frontend
