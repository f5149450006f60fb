// Making nodes without simplifying them. For the IR's own use.
#pragma once

#include <utility>

#include "base/error.hpp"
#include "ir/context.hpp"

namespace plait::ir {

/// `type`, with as many lanes as the vectors among `args`.
inline Type widened(Type type, const Exprs& args) {
  int lanes = 1;
  for (Expr arg : args) {
    if (!arg.type().is_vector()) continue;
    ensure(lanes == 1 || lanes == arg.type().lanes, "operands differ in their number of lanes");
    lanes = arg.type().lanes;
  }
  return type.with_lanes(lanes);
}

/// Interns a node in the context of its operands, which must not all be literals.
inline Expr intern(Expr::Node node) {
  for (Expr arg : node.args) {
    if (arg.context() != nullptr) return arg.context()->intern(std::move(node));
  }
  fail<InternalError>("internal error: {} of literals was not folded", info(node.op).name);
}

/// An elementwise operation whose result has the scalar type `type`.
inline Expr intern(Op op, Type type, Exprs args) {
  const Type result = widened(type, args);
  return intern({.op = op, .type = result, .args = std::move(args)});
}

}  // namespace plait::ir
