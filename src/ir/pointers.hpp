// Where a GPU kernel's pointers lead.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "ir/function.hpp"

namespace plait::ir {

enum class Space : uint8_t { Global, Shared, Stack };

class Pointers {
 public:
  explicit Pointers(const Function& kernel);

  Space space_of(Expr pointer) const;
  /// Whether it leads into an argument that the kernel never writes.
  bool is_constant(Expr pointer) const;
  /// Whether an allocation is also reached through a variable, which may be of another type.
  bool is_aliased(Expr allocation) const { return aliased_.contains(allocation); }

 private:
  /// The parameters and allocations that it may lead into.
  Exprs origins_of(Expr pointer) const;
  void mark_written(Expr pointer);

  std::unordered_map<Expr, Exprs> variables_;
  std::unordered_map<Expr, Space> allocations_;
  std::unordered_set<Expr> written_;
  std::unordered_set<Expr> aliased_;
};

}  // namespace plait::ir
