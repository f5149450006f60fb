// Expands the f32 math functions in place. Those on f64, and any in host code, are left for the
// code generator, which calls the C library. Casts of narrow types are expanded everywhere.
#include "lower/legalize.hpp"

#include "ir/traverse.hpp"
#include "lower/math.hpp"
#include "lower/narrow.hpp"

namespace plait::lower {
namespace {

using ir::Expr;
using ir::Op;

Expr expand(Expr e) {
  if (e.dtype() != DType::F32) return e;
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

}  // namespace

void legalize(ir::Module& module, const target::Cpu& cpu) {
  for (ir::Function& function : module.functions) {
    const auto rule = [&](Expr e) {
      if (e.op() == Op::Cast) return expand_cast(e, cpu);
      return function.kind == ir::Function::Kind::Host ? e : expand(e);
    };
    ir::transform_exprs(function.body, [&](Expr e) { return ir::rewrite(e, rule); });
  }
}

}  // namespace plait::lower
