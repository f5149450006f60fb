// Where a kernel's pointers lead.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "codegen/c_family/dialect.hpp"
#include "ir/function.hpp"

namespace plait::codegen::c_family {

class Pointers {
 public:
  explicit Pointers(const ir::Function& kernel);

  Space space_of(ir::Expr pointer) const;
  /// Whether it leads into an argument that the kernel never writes.
  bool is_constant(ir::Expr pointer) const;
  /// Whether an allocation is also reached through a variable, which may be of another type.
  bool is_aliased(ir::Expr allocation) const { return aliased_.contains(allocation); }

 private:
  /// The parameters and allocations that it may lead into.
  ir::Exprs origins_of(ir::Expr pointer) const;
  void mark_written(ir::Expr pointer);

  std::unordered_map<ir::Expr, ir::Exprs> variables_;
  std::unordered_map<ir::Expr, Space> allocations_;
  std::unordered_set<ir::Expr> written_;
  std::unordered_set<ir::Expr> aliased_;
};

}  // namespace plait::codegen::c_family
