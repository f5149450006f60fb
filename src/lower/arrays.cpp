#include "lower/arrays.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::lower {

using namespace ir;

namespace {

bool calls(Expr e, std::string_view function) {
  return std::ranges::any_of(subexpressions({e}), [&](Expr part) {
    return part.op() == Op::Call && part.name() == function;
  });
}

/// Every array is new, so none is the caller's to check, or to leave as it is.
Block without_destinations(Block host) {
  Block kept;
  for (Stmt& stmt : host) {
    const auto* choice = std::get_if<If>(&stmt);
    const auto* evaluate = std::get_if<Evaluate>(&stmt);
    if (choice != nullptr && calls(choice->condition, "plait_rt_is_same")) {
      append(kept, choice->then);
    } else if (evaluate == nullptr || !(calls(evaluate->call, "plait_rt_expect") ||
                                        calls(evaluate->call, "plait_rt_await_checks"))) {
      kept.push_back(std::move(stmt));
    }
  }
  return kept;
}

}  // namespace

void leave_memory_to_arrays(Block& host) {
  host = without_destinations(std::move(host));
  for (Stmt& stmt : host) {
    for (Block* inner : blocks_of(stmt)) leave_memory_to_arrays(*inner);
    const auto* allocation = std::get_if<Allocate>(&stmt);
    if (allocation == nullptr || allocation->memory == Allocate::Memory::Stack) continue;
    const Expr pointer = allocation->pointer;
    stmt = Let{pointer,
               call(*pointer.context(), pointer.type(), "plait_rt_array", {allocation->count})};
  }
}

}  // namespace plait::lower
