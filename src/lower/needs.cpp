#include "lower/needs.hpp"

#include "base/support.hpp"
#include "ir/builtin.hpp"
#include "ir/device_function.hpp"
#include "ir/pointers.hpp"
#include "ir/traverse.hpp"

namespace plait::lower {

ir::Needs needs_of(const ir::Function& kernel, const target::Gpu& gpu) {
  ir::Needs needs{.dynamic_shared = shared_bytes(kernel) > gpu.static_shared_bytes};
  bool has_barriers = false;
  ir::Exprs before_the_wait;
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    has_barriers |= std::holds_alternative<ir::Barrier>(stmt);
    for (const ir::Expr e : ir::subexpressions(uses_of(stmt))) {
      needs.checks |= e.op() == ir::Op::Checked;
      if (!needs.starts_early && e.type().is_pointer()) before_the_wait.push_back(e);
      if (e.op() != ir::Op::Call) continue;
      const ir::Builtin builtin = builtin_of(e);
      needs.fixed_subgroup |= builtin == ir::Builtin::Shuffle;
      // Only dynamic memory is aligned as panels must be.
      needs.dynamic_shared |= builtin == ir::Builtin::MultiplyPanels;
      needs.starts_early |= builtin == ir::Builtin::AwaitEarlierKernel;
    }
  });
  const ir::Pointers pointers(kernel);
  // A compiler may move accesses through a restricted pointer across a barrier, or a wait.
  needs.restricted = filtered(kernel.params, [&](ir::Expr param) {
    if (!param.type().is_pointer()) return false;
    if (needs.starts_early) return contains(before_the_wait, param);
    return kernel.no_alias && (pointers.is_constant(param) || !has_barriers);
  });
  return needs;
}

}  // namespace plait::lower
