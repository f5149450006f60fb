#include "lower/atomics.hpp"

#include <utility>

#include "base/error.hpp"
#include "ir/print.hpp"

namespace plait::lower {

using namespace ir;

namespace {

void verify(const Atomic& atomic) {
  const DType dtype = atomic.pointer.dtype();
  target::require_atomic(atomic.implementation, info(atomic.op).name, dtype);
  ensure(atomic.pointer.type().is_pointer() && atomic.index.type() == kIndex,
         "an atomic takes a pointer and a scalar index");
  ensure(atomic.value.type() == dtype, "an atomic updates {} with {}", name_of(dtype),
         to_string(atomic.value.type()));
  const Expr previous = atomic.previous;
  ensure(!previous.defined() || (is_var(previous, VarKind::Local) && previous.type() == dtype),
         "an atomic's previous value must be a variable of {}", name_of(dtype));
}

void retarget(Block& block, Atomics implementation) {
  for (Stmt& stmt : block) {
    if (auto* atomic = std::get_if<Atomic>(&stmt)) lower::retarget(*atomic, implementation);
    for (Block* inner : blocks_of(stmt)) retarget(*inner, implementation);
  }
}

}  // namespace

Atomic make_atomic(Atomics implementation, Op op, Expr pointer, Expr index, Expr value,
                   Expr previous) {
  const Atomic atomic{op, pointer, index, value, previous, implementation};
  verify(atomic);
  return atomic;
}

void retarget(Atomic& atomic, Atomics implementation) {
  atomic = make_atomic(implementation, atomic.op, atomic.pointer, atomic.index, atomic.value,
                       atomic.previous);
}

void retarget(Module& module, Atomics implementation) {
  Module changed = module;
  for (Function& function : changed.functions) retarget(function.body, implementation);
  module = std::move(changed);
}

void verify_atomics(const Module& module) {
  for (const Function& function : module.functions) {
    walk(function.body, [](const Stmt& stmt) {
      if (const auto* atomic = std::get_if<Atomic>(&stmt)) verify(*atomic);
    });
  }
}

}  // namespace plait::lower
