#include "lower/arrays.hpp"

namespace plait::lower {

using namespace ir;

void leave_memory_to_arrays(Block& host) {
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
