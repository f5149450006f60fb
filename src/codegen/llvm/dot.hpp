#pragma once

#include "codegen/llvm/builder.hpp"

namespace plait::codegen {

/// These spell the calls of ir/dot.hpp, given their arguments' values.
Value add_dots(Builder& builder, ir::Expr call, const Values& args);
Value add_product(Builder& builder, ir::Expr call, const Values& args);

}  // namespace plait::codegen
