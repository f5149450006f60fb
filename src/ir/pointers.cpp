#include "ir/pointers.hpp"

#include <algorithm>

#include "base/support.hpp"

namespace plait::ir {

Pointers::Pointers(const Function& kernel) {
  const auto define = [&](const Let& s) {
    if (!s.var.type().is_pointer()) return;
    const Exprs& origins = variables_[s.var] = origins_of(s.value);
    aliased_.insert(origins.begin(), origins.end());
    // Whatever a mutable pointer is given counts as written, so it need not be followed further.
    if (s.is_mutable) mark_written(s.value);
  };
  const auto assign = [&](const Assign& s) {
    for (const Expr value : s.values) {
      if (value.type().is_pointer()) mark_written(value);
    }
  };
  const auto allocate = [&](const Allocate& s) {
    allocations_[s.pointer] = s.memory == Allocate::Memory::Shared ? Space::Shared : Space::Stack;
    mark_written(s.pointer);
  };
  walk(kernel.body, [&](const Stmt& stmt) {
    std::visit(
        Overloaded{define, assign, allocate, [&](const Store& s) { mark_written(s.pointer); },
                   [&](const Atomic& s) { mark_written(s.pointer); },
                   [&](const Copy& s) { mark_written(s.to); }, [](const auto&) {}},
        stmt.base());
  });
}

Space Pointers::space_of(Expr pointer) const {
  const auto found = allocations_.find(origins_of(pointer).front());
  return found != allocations_.end() ? found->second : Space::Global;
}

bool Pointers::is_constant(Expr pointer) const {
  return std::ranges::any_of(origins_of(pointer), [&](Expr e) { return !written_.contains(e); });
}

Exprs Pointers::origins_of(Expr pointer) const {
  if (const auto found = variables_.find(pointer); found != variables_.end()) return found->second;
  if (pointer.op() == Op::Address) return origins_of(pointer.arg(0));
  if (pointer.op() != Op::Select) return {pointer};
  Exprs origins = origins_of(pointer.arg(1));
  append(origins, origins_of(pointer.arg(2)));
  return origins;
}

void Pointers::mark_written(Expr pointer) {
  for (const Expr origin : origins_of(pointer)) written_.insert(origin);
}

}  // namespace plait::ir
