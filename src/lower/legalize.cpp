// For a CPU, expands the math functions in place. The few that it has no formula for, and any in
// host code, are left for the code generator, which calls the C library; a GPU has its vendor's.
// Casts of narrow types are expanded everywhere.
#include "lower/legalize.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "ir/builtin.hpp"
#include "ir/traverse.hpp"
#include "lower/atomics.hpp"
#include "lower/barriers.hpp"
#include "lower/math.hpp"
#include "lower/narrow.hpp"
#include "lower/needs.hpp"
#include "lower/reach.hpp"

namespace plait::lower {
namespace {

using ir::Expr;
using ir::Op;

Expr expand_f32(Expr e) {
  switch (e.op()) {
    case Op::Exp: return expand_exp(e.arg(0));
    case Op::Log: return expand_log(e.arg(0));
    case Op::Tanh: return expand_tanh(e.arg(0));
    case Op::Erf: return expand_erf(e.arg(0));
    case Op::Sin: return expand_sin(e.arg(0));
    case Op::Cos: return expand_cos(e.arg(0));
    case Op::Pow: return expand_pow(e.arg(0), e.arg(1));
    default: return e;
  }
}

Expr expand_f64(Expr e) {
  switch (e.op()) {
    case Op::Exp: return f64::expand_exp(e.arg(0));
    case Op::Log: return f64::expand_log(e.arg(0));
    case Op::Tanh: return f64::expand_tanh(e.arg(0));
    case Op::Erf: return f64::expand_erf(e.arg(0));
    case Op::Sin: return f64::expand_sin(e.arg(0));
    case Op::Cos: return f64::expand_cos(e.arg(0));
    default: return e;
  }
}

Expr expand(Expr e, const target::Cpu& cpu) {
  if (!e.type().is_float()) return e;
  if (e.op() == Op::Rem && cpu.has_fma) return expand_rem(e.arg(0), e.arg(1));
  if (e.dtype() == DType::F32) return expand_f32(e);
  return e.dtype() == DType::F64 && cpu.has_fma ? expand_f64(e) : e;
}

/// Where there are no asynchronous copies, each is done at once and there is nothing to wait for.
void make_copies_synchronous(ir::Block& block) {
  std::erase_if(block, [](const ir::Stmt& stmt) {
    const auto* evaluate = std::get_if<ir::Evaluate>(&stmt);
    return evaluate != nullptr && orders_copies(builtin_of(evaluate->call));
  });
  for (ir::Stmt& stmt : block) {
    if (auto* copy = std::get_if<ir::Copy>(&stmt)) copy->is_async = false;
    for (ir::Block* inner : blocks_of(stmt)) make_copies_synchronous(*inner);
  }
}

void require_features(const ir::Function& kernel, const target::Gpu& gpu) {
  const auto has_f64 = [](Expr e) {
    const auto is_f64 = [](Expr part) { return part.dtype() == DType::F64; };
    return is_f64(e) || std::ranges::any_of(e.args(), is_f64);
  };
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    const ir::Exprs uses = uses_of(stmt);
    if (!gpu.has_f64 && (std::ranges::any_of(uses, has_f64) ||
                         std::ranges::any_of(subexpressions(uses), has_f64))) {
      fail<DeviceError>("the model computes in f64, which {} ({}) does not have", gpu.name,
                        gpu.description);
    }
    const auto* atomic = std::get_if<ir::Atomic>(&stmt);
    if (atomic != nullptr && !gpu.has_wide_atomics && size_of(atomic->pointer.dtype()) == 8) {
      fail<DeviceError>("the model needs an atomic {} of {}, but {} ({}) has no 64-bit atomics",
                        info(atomic->op).name, name_of(atomic->pointer.dtype()), gpu.name,
                        gpu.description);
    }
  });
}

}  // namespace

void legalize(ir::Module& module, const target::Gpu& gpu) {
  const std::vector native{DType::F16, DType::BF16};
  const auto rule = [&](Expr e) { return e.op() == Op::Cast ? expand_cast(e, native) : e; };
  for (ir::Function& function : module.functions) {
    if (function.kind != ir::Function::Kind::Device) continue;
    ir::transform_exprs(function.body, [&](Expr e) { return ir::rewrite(e, rule); });
    if (!gpu.has_async_copies) make_copies_synchronous(function.body);
    require_features(function, gpu);
    verify_cooperation(function, gpu);
    function.needs = needs_of(function, gpu);
  }
  retarget(module, target::atomics_of(gpu.dialect));
  bound_reaches(module);
}

void legalize(ir::Module& module, const target::Cpu& cpu) {
  // Every processor that has fused multiply-adds also converts between f16 and f32.
  const std::vector<DType> native(cpu.has_fma ? 1 : 0, DType::F16);
  for (ir::Function& function : module.functions) {
    const auto rule = [&](Expr e) {
      if (e.op() == Op::Cast) return expand_cast(e, native);
      return function.kind == ir::Function::Kind::Host ? e : expand(e, cpu);
    };
    ir::transform_exprs(function.body, [&](Expr e) { return ir::rewrite(e, rule); });
  }
}

}  // namespace plait::lower
