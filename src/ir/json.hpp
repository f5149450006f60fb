// Functions as JSON, and back. (A graph's JSON is the kernel language's: see frontend/text.)
#pragma once

#include <string>
#include <string_view>

#include "ir/function.hpp"

namespace plait::ir {

std::string to_json(const Module& module);
/// A verified module in a context of its own. Whatever is wrong with the text is a ModelError.
Module module_from_json(std::string_view text);

}  // namespace plait::ir
