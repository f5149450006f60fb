// What both lowering and printing must know of a GPU's kernel.
#pragma once

#include <unordered_set>

#include "ir/function.hpp"

namespace plait::ir {

/// The kernel's two thread axes. The second is the whole body of the first.
struct ThreadLoops {
  const For& groups;
  const For& members;
};
ThreadLoops thread_loops(const Function& kernel);

/// The kernel's Shared allocations, wherever they are.
std::vector<Allocate> shared_allocations(const Function& kernel);
/// What an allocation takes, with the padding that keeps the next aligned for any access.
int64_t padded_bytes(const Allocate& allocation);
int64_t shared_bytes(const Function& kernel);

/// The indices of a kernel that its arguments do not bound: those that come from data or from a
/// variable that may hold anything, and literals beyond 32 bits. Launch::reach bounds the rest.
class UnboundedIndices {
 public:
  explicit UnboundedIndices(const Function& kernel);
  bool contains(Expr e) const;

 private:
  bool is_unbounded(Expr index) const;
  /// Whether a variable is promised to stay between bounded indices that the kernel has.
  bool is_confined(Expr var) const;

  std::unordered_set<Expr> defined_;
  std::unordered_set<Expr> unbounded_;
};

}  // namespace plait::ir
