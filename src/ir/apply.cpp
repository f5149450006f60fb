// Building elementwise operations on values. Every rule here is exact, for NaN, infinities, signed
// zeros and overflow too. Operations on indices go to the algebra in index.cpp.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/expr.hpp"
#include "ir/fold.hpp"
#include "ir/index.hpp"
#include "ir/intern.hpp"
#include "ir/overflow.hpp"
#include "ir/print.hpp"

namespace plait::ir {
namespace {

bool is_comparison(Op op) { return op == Op::Eq || op == Op::Lt || op == Op::Le; }

/// How firmly an operand holds on to its type: plain C++ numbers give way to anything else.
int firmness(Expr e) {
  if (!e.is_literal()) return 3;
  if (e.type().is_index()) return 0;
  return e.dtype() == DType::F64 ? 1 : 2;
}

/// Gives the operands one scalar type, and returns it.
Type unify(Op op, std::span<Expr> operands) {
  const Type type = std::ranges::max(operands, {}, firmness).type().scalar();
  for (Expr& operand : operands) {
    if (operand.type().scalar() == type) continue;
    if (firmness(operand) > (type.is_float() ? 1 : 0)) {
      fail<InternalError>("internal error: {} of {} and {}", info(op).name, to_string(type),
                          to_string(operand.type()));
    }
    operand = literal(type, operand);
  }
  return type;
}

bool is(Expr e, double value) {
  return e.is_literal() && e.real() == value && std::signbit(e.real()) == std::signbit(value);
}

Expr simplify_logic(Op op, const Exprs& args) {
  const Expr a = args[0];
  if (op == Op::Not) {
    if (a.op() == Op::Not) return a.arg(0);
    const bool orders_indices =
        (a.op() == Op::Lt || a.op() == Op::Le) && a.arg(0).type().is_index();
    if (!orders_indices) return {};
    return a.op() == Op::Lt ? a.arg(1) <= a.arg(0) : a.arg(1) < a.arg(0);
  }
  if (op != Op::And && op != Op::Or) return {};
  const Expr b = args[1];
  if (b.is_literal()) return b.is_true() == (op == Op::And) ? a : b;
  if (a == b) return a;
  if (op == Op::And && contains(conjuncts(b), a)) return b;
  if (op == Op::And && contains(conjuncts(a), b)) return a;
  return {};
}

Expr simplify_select(Expr condition, Expr a, Expr b) {
  if (condition.is_literal()) return condition.is_true() ? a : b;
  if (a == b) return a;
  if (condition.op() == Op::Not) return select(condition.arg(0), b, a);
  if (a.is_true() && b.is_false()) return condition;
  if (a.is_false() && b.is_true()) return !condition;
  return {};
}

/// Exporters turn a condition into numbers, and compare those to get it back.
Expr simplify_comparison(Op op, const Exprs& args) {
  for (const size_t side : {0, 1}) {
    const Expr choice = args[side];
    if (choice.op() != Op::Select || !args[1 - side].is_literal()) continue;
    if (!choice.arg(1).is_literal() || !choice.arg(2).is_literal()) continue;
    const auto compared = [&](Expr value) {
      Exprs literals = args;
      literals[side] = value;
      return fold(op, literals);
    };
    return select(choice.arg(0), compared(choice.arg(1)), compared(choice.arg(2)));
  }
  return {};
}

/// A commutative operation's literal, if it has one, comes last.
Expr simplify_arithmetic(Op op, Type type, const Exprs& args) {
  const Expr a = args[0];
  const Expr b = args.back();
  const bool exact = !type.is_float();
  switch (op) {
    case Op::Add: return is(b, exact ? 0.0 : -0.0) ? a : Expr();
    case Op::Sub: return is(b, 0.0) ? a : Expr();
    case Op::Mul:
      if (exact && is(b, 0.0)) return b;
      return is(b, 1.0) ? a : Expr();
    case Op::Div: return is(b, 1.0) ? a : Expr();
    case Op::Min: return a == b || b == highest(type.element) ? a : Expr();
    case Op::Max: return a == b || b == lowest(type.element) ? a : Expr();
    case Op::Neg: return a.op() == Op::Neg ? a.arg(0) : Expr();
    case Op::Eq:
    case Op::Le: return exact && a == b ? boolean(true) : Expr();
    case Op::Lt: return a == b ? boolean(false) : Expr();
    default: return {};
  }
}

/// Arithmetic on i64 values that are really indices is index arithmetic. But values wrap and
/// indices do not, so a result that can grow must be proved to fit.
Expr lift_to_indices(Op op, const Exprs& args) {
  const Expr result = on_indices(op, args);
  if (!result.defined() || is_comparison(op)) return result;
  const bool grows = op == Op::Add || op == Op::Sub || op == Op::Mul;
  return grows && !is_bounded(result) ? Expr() : cast(DType::I64, result);
}

/// Whether every value of `from` is also one of `to`.
bool holds_all(Type to, Type from) {
  if (is_narrow(to.element)) return false;
  if (from.is_bool()) return true;
  if (to.is_bool()) return false;
  const int spare = size_of(to.element) - size_of(from.element);
  if (from.is_float()) return to.is_float() && spare >= 0;
  if (to.is_float()) return spare > 0;
  if (is_signed(to.element) == is_signed(from.element)) return spare >= 0;
  return is_signed(to.element) && spare > 0;
}

}  // namespace

Expr apply(Op op, Exprs args) {
  if (op == Op::Guarded) {
    if (args[0].is_true()) return args[1];
    const Type type = args[1].type();
    return intern(op, type, std::move(args));
  }
  const bool selects = op == Op::Select;
  ensure(!selects || args[0].type().is_bool(), "select needs a condition");
  const Type type = unify(op, std::span(args).subspan(selects ? 1 : 0));
  if (type.is_index() && !selects) return apply_to_indices(op, args);
  if (std::ranges::all_of(args, &Expr::is_literal)) return fold(op, args);

  if (info(op).commutes &&
      (args[0].is_literal() || (!args[1].is_literal() && precedes(args[1], args[0])))) {
    std::swap(args[0], args[1]);
  }
  Expr simpler = selects          ? simplify_select(args[0], args[1], args[2])
                 : type.is_bool() ? simplify_logic(op, args)
                                  : simplify_arithmetic(op, type, args);
  if (!simpler.defined() && is_comparison(op)) simpler = simplify_comparison(op, args);
  if (!simpler.defined() && type == DType::I64) simpler = lift_to_indices(op, args);
  if (simpler.defined()) return simpler;
  return intern(op, is_comparison(op) ? DType::Bool : type, std::move(args));
}

Expr operator/(Expr a, Expr b) {
  return apply(a.type().is_index() && b.type().is_index() ? Op::FloorDiv : Op::Div, {a, b});
}

Expr operator%(Expr a, Expr b) {
  return apply(a.type().is_index() && b.type().is_index() ? Op::FloorMod : Op::Rem, {a, b});
}

Expr cast(Type type, Expr value) {
  type = type.scalar();
  if (value.type().scalar() == type) return value;
  if (value.is_literal()) return fold_cast(type, value);
  if (value.op() == Op::Cast) {
    // A detour through a type that loses nothing can be skipped, unless it turned an integer into
    // a float, since floats saturate on their way back where integers wrap.
    const Expr original = value.arg(0);
    const bool same_kind = original.type().is_float() == value.type().is_float();
    if (holds_all(value.type(), original.type()) && (same_kind || original.type().is_bool())) {
      return cast(type, original);
    }
  }
  if (type.is_bool() && value.type().is_index()) return ne(value, 0);
  return intern(Op::Cast, type, {value});
}

Expr bitcast(DType dtype, Expr value) {
  ensure(size_of(dtype) == size_of(value.dtype()), "a bitcast must keep the width");
  if (value.type().scalar() == dtype) return value;
  if (value.is_literal()) return fold_bitcast(dtype, value);
  if (value.op() == Op::Bitcast) return bitcast(dtype, value.arg(0));
  return intern(Op::Bitcast, dtype, {value});
}

Exprs conjuncts(Expr condition) {
  if (condition.is_true()) return {};
  if (condition.op() != Op::And) return {condition};
  Exprs parts = conjuncts(condition.arg(0));
  for (Expr part : conjuncts(condition.arg(1))) add_unique(parts, part);
  return parts;
}

}  // namespace plait::ir
