// Floats as text, for a reader that parses an f64 and then rounds it to the literal's type.
#pragma once

#include <string>

#include "ir/expr.hpp"

namespace plait::ir {

/// Text that comes back as the same number, and never looks like an integer: "1.0", "1e-05", "inf".
std::string real_text(Expr literal);

}  // namespace plait::ir
