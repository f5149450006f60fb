// Files hold only arrays, so the command calls the elements of a sequence `x` "x[0]", "x[1]" and so
// on, and leaves an absent optional out.
#pragma once

#include "cli/request.hpp"

namespace plait::cli {

/// A value's arrays, each with its name.
std::vector<std::pair<std::string, Array>> parts_of(const std::string& name, const Value& value);
NamedArrays flattened(const NamedValues& values);

/// The inputs that the request gives, and made-up ones for the other tensors that the model needs.
NamedValues gather_values(const Model& model, const Request& request);
NamedValues gather_values(std::vector<TensorInfo> inputs, const std::vector<TensorInfo>& defaults,
                          const Request& request);

}  // namespace plait::cli
