// What a kernel's statements ask of its signature and its launch.
#pragma once

#include "codegen/c_family/pointers.hpp"

namespace plait::codegen::c_family {

struct Needs {
  bool checks = false;
  /// Whether it may begin before the earlier kernel ends, and waits for that itself.
  bool starts_early = false;
  bool fixed_subgroup = false;
  /// Whether its shared memory comes from the launch, and not from declarations.
  bool dynamic_shared = false;
  /// The parameters that may be declared `restrict`.
  ir::Exprs restricted;
};

Needs needs_of(const ir::Function& kernel, const Pointers& pointers, const Dialect& dialect);

}  // namespace plait::codegen::c_family
