// Files hold only arrays, so the command calls the elements of a sequence `x` "x[0]", "x[1]" and so
// on, and leaves an absent optional out.
#pragma once

#include "plait/plait.hpp"

namespace plait::cli {

std::string element_name(const std::string& sequence, size_t position);
/// A value's arrays, each with its name.
std::vector<std::pair<std::string, Array>> parts_of(const std::string& name, const Value& value);
NamedArrays flattened(const NamedValues& values);

}  // namespace plait::cli
