#pragma once

#include "codegen/llvm/builder.hpp"

namespace plait::codegen {

/// Spells `ir::add_dots`, given its arguments' values.
Value add_dots(Builder& builder, ir::Expr call, const Values& args);

}  // namespace plait::codegen
