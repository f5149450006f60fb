#include "ir/device_function.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

const For& only_loop(const Block& block, For::Kind kind, const Function& kernel) {
  const For* loop = block.size() == 1 ? std::get_if<For>(&block.front()) : nullptr;
  ensure(loop != nullptr && loop->kind == kind, "{} is not a loop over the threads of groups",
         kernel.name);
  return *loop;
}

}  // namespace

ThreadLoops thread_loops(const Function& kernel) {
  const For& groups = only_loop(kernel.body, For::Kind::Thread, kernel);
  return {groups, only_loop(groups.body, For::Kind::Member, kernel)};
}

std::vector<Allocate> shared_allocations(const Function& kernel) {
  std::vector<Allocate> allocations;
  walk(kernel.body, [&](const Stmt& stmt) {
    const auto* allocation = std::get_if<Allocate>(&stmt);
    if (allocation != nullptr && allocation->memory == Allocate::Memory::Shared)
      allocations.push_back(*allocation);
  });
  return allocations;
}

int64_t padded_bytes(const Allocate& allocation) {
  constexpr int kAlignment = 16;
  ensure(allocation.count.is_literal(), "{} has no fixed size", quote(allocation.pointer.name()));
  const int64_t count = std::max<int64_t>(allocation.count.bits(), 1);
  return round_up(count * size_of(allocation.pointer.dtype()), kAlignment);
}

int64_t shared_bytes(const Function& kernel) {
  int64_t bytes = 0;
  for (const Allocate& allocation : shared_allocations(kernel)) bytes += padded_bytes(allocation);
  return bytes;
}

UnboundedIndices::UnboundedIndices(const Function& kernel)
    : defined_(kernel.params.begin(), kernel.params.end()) {
  walk(kernel.body, [&](const Stmt& stmt) {
    for (const Expr e : subexpressions(uses_of(stmt))) {
      if (e.type().is_index() && is_unbounded(e)) unbounded_.insert(e);
    }
    const Expr var = definition_of(stmt);
    if (!var.defined() || !var.type().is_index()) return;
    bool is_bounded = false;
    if (const auto* let = std::get_if<Let>(&stmt)) {
      is_bounded = let->is_mutable ? is_confined(var) : !contains(let->value);
    } else if (const auto* loop = std::get_if<For>(&stmt)) {
      is_bounded = !contains(loop->begin) && (!loop->end.defined() || !contains(loop->end));
    }
    defined_.insert(var);
    if (!is_bounded) unbounded_.insert(var);
  });
}

bool UnboundedIndices::contains(Expr e) const {
  if (!e.is_literal()) return unbounded_.contains(e);
  return e.type().is_index() && (e.bits() > INT32_MAX || e.bits() < -INT32_MAX);
}

bool UnboundedIndices::is_unbounded(Expr index) const {
  switch (index.op()) {
    case Op::Cast: return is_float(index.arg(0).dtype()) || size_of(index.arg(0).dtype()) > 2;
    case Op::Checked: return contains(index.arg(1));
    case Op::Call: return true;
    default: return std::ranges::any_of(index.args(), [&](Expr arg) { return contains(arg); });
  }
}

bool UnboundedIndices::is_confined(Expr var) const {
  const Exprs limits{var.node().begin, var.node().end};
  if (!std::ranges::all_of(limits, [&](Expr e) { return e.defined() && !contains(e); }))
    return false;
  return std::ranges::all_of(subexpressions(limits), [&](Expr e) {
    if (e.op() == Op::Var) return defined_.contains(e) && !contains(e);
    return !e.type().is_index() || !is_unbounded(e);
  });
}

}  // namespace plait::ir
