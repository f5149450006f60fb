// AWS's compiler makes one executable of a kernel and all the kernels that it calls. So the
// launches that need no host between them become one outer kernel, a part, and what they hand each
// other stays in the device's memory.
#pragma once

#include <unordered_map>
#include <variant>

#include "ir/function.hpp"

namespace plait::codegen::nki {

/// The function that a launch calls, and the array that it makes.
const ir::Function& function_of(const ir::Module& module, const ir::Launch& launch);
ir::Expr result_in(const ir::Module& module, const ir::Launch& launch);

/// How many statements mention each variable.
using Uses = std::unordered_map<ir::Expr, int>;
Uses uses_in(const ir::Block& block);

struct Part {
  /// Launches, and choices among them by size.
  ir::Block body;
  /// The arrays that those make.
  ir::Exprs made;
  /// Whether no tile would be empty.
  ir::Expr has_tiles = ir::boolean(true);
  /// Otherwise the host does this, one kernel at a time.
  ir::Block otherwise;
  /// Of the statements that it stands for.
  Uses uses;
};

/// The same statements, with the host's own moved up wherever that lets a part go on.
std::vector<std::variant<const ir::Stmt*, Part>> in_parts(const ir::Module& module,
                                                          const ir::Block& host);

}  // namespace plait::codegen::nki
