// A kernel's parameters have little room, so a formula that reads very many tensors is cut. Any of
// its parts can be computed apart, since a read is protected by its own guard and by nothing else.
#include <unordered_map>

#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "optimize/gpu/passes.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// The part of `body` that reads the most tensors, but no more than `most`; or undefined if the
/// whole reads no more.
Expr part_to_store(Expr body, int most) {
  std::unordered_map<Expr, Tensors> operands;
  Expr best;
  int64_t largest = 1;
  for (const Expr e : subexpressions({body})) {
    Tensors own;
    for (const Expr arg : e.args()) {
      for (const Tensor operand : operands[arg]) add_unique(own, operand);
    }
    if (e.op() == Op::Read) add_unique(own, tensor_of(e));
    const int64_t count = std::ssize(operands[e] = std::move(own));
    if (count <= largest || count > most || e.type().is_index() || e.op() == Op::Reduce) continue;
    best = e;
    largest = count;
  }
  return std::ssize(operands[body]) > most ? best : Expr();
}

}  // namespace

Graph limit_operands(const Graph& graph, int most) {
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || original.is_constant() || std::ssize(original.operands()) <= most)
      return Tensor();
    const Exprs summed = draft.body.op() == Op::Reduce ? reduction_of(draft.body).axes : Exprs();
    for (Expr part; (part = part_to_store(draft.body, most)).defined();) {
      const Exprs others = filtered(summed, [&](Expr axis) { return depends_on(part, axis); });
      draft.body = substitute(draft.body, {{part, stored(draft, part, others)}});
    }
    return Tensor();
  });
}

}  // namespace plait::optimize
