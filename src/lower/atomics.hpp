// Atomic updates, held to what their implementation supports: see target/atomics.hpp. An
// unsupported one is an UnsupportedError that names the implementation, the operation and the type.
#pragma once

#include "ir/function.hpp"
#include "target/atomics.hpp"

namespace plait::lower {

/// `previous` is a variable to define, or undefined.
ir::Atomic make_atomic(Atomics implementation, ir::Op op, ir::Expr pointer, ir::Expr index,
                       ir::Expr value, ir::Expr previous = {});

/// Changes nothing if it fails.
void retarget(ir::Atomic& atomic, Atomics implementation);
void retarget(ir::Module& module, Atomics implementation);

/// Each is supported, and updates one element with a value of that element's type.
void verify_atomics(const ir::Module& module);

}  // namespace plait::lower
