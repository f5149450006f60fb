// Indices with bounds that the algebra could not find itself. They let a kernel divide without
// regard to signs, and count in 32 bits.
#pragma once

#include "schedule/gpu/writer.hpp"

namespace plait::schedule::gpu {

/// Names an index that is at least `least`. In host code, this keeps its arithmetic out of kernels.
inline ir::Expr at_least(Writer& out, const char* name, ir::Expr value, int least) {
  if (value.is_literal()) return value;
  const ir::Expr var = out.context().local(name, ir::kIndex, least);
  out.add(ir::Let{var, value});
  return var;
}

/// A mutable index that stays in [least, most].
inline ir::Expr cursor(Writer& out, const char* name, ir::Expr value, int least, ir::Expr most) {
  const ir::Expr var = out.context().local(name, ir::kIndex, least, most + 1);
  out.add(ir::Let{var, value, true});
  return var;
}

/// A kernel with a thread for each index in [0, count).
inline void thread_for_each(Writer& out, const char* name, ir::Expr count,
                            const Writer::IndexedCode& body) {
  out.kernel(ir::ceil_div(count, kGroupThreads), kGroupThreads,
             [&] { out.within(name, out.group() * kGroupThreads + out.thread(), count, body); });
}

/// In host code: fails the run if positions below `count` do not fit in an i32.
inline void require_short(Writer& out, ir::Expr count, const char* message) {
  const ir::Expr fits = count <= INT32_MAX;
  if (!fits.is_true()) out.add(ir::Check{fits, out.context().add_check(message), count, INT32_MAX});
}

}  // namespace plait::schedule::gpu
