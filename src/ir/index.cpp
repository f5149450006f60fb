// Indices in normal form. Sums and products are polynomials; a quotient or a remainder keeps only
// what truly needs dividing, and the two merge again when they meet, so that a reshape and its
// inverse vanish.
#include "ir/index.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/fold.hpp"
#include "ir/intern.hpp"
#include "ir/memo.hpp"
#include "ir/overflow.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

Polynomial number(int64_t value) { return Polynomial(Term{value, {}}); }

/// The operation as it stands.
Expr opaque(Op op, Expr a, Expr b) {
  if (a.is_literal() && b.is_literal()) return fold(op, {a, b});
  return Polynomial(intern(op, kIndex, {a, b})).expr();
}

bool lies_below(const Polynomial& p, const Polynomial& limit) {
  return proves_not_negative(p) && proves_not_negative(limit - p - number(1));
}

bool has_all_terms(const Polynomial& whole, const Polynomial& part) {
  return std::ranges::all_of(part.terms(), [&](const Term& term) {
    return term.atoms.empty() || contains(whole.terms(), term);
  });
}

/// Turns one `m * (x % d) + m * d * (x / d)` into `m * x`.
bool merge_one_remainder(Polynomial& p) {
  for (const Term& term : p.terms()) {
    for (Expr atom : term.atoms) {
      if (atom.op() != Op::FloorMod) continue;
      const Polynomial quotient(atom.arg(0) / atom.arg(1));
      const Polynomial m = divide(Polynomial(term), Polynomial(Term{1, {atom}})).quotient;
      const Polynomial partner = m * Polynomial(atom.arg(1)) * quotient;
      if (partner.is_zero() || !has_all_terms(p, partner)) continue;
      p = p - partner - Polynomial(term) + m * Polynomial(atom.arg(0));
      return true;
    }
  }
  return false;
}

Expr normal_form(Polynomial p) {
  while (p.terms().size() > 1 && merge_one_remainder(p)) {
  }
  return p.expr();
}

/// Takes out of `a` the multiples of `b`, which leave its remainder unchanged.
Division take_multiples(Expr a, Expr b) {
  const Polynomial divisor(b);
  Division parts = divide(Polynomial(a), divisor);
  if (const auto size = b.integer()) {
    const int64_t whole = fold(Op::FloorDiv, {parts.remainder.constant(), b}).bits();
    parts.quotient += Term{whole, {}};
    parts.remainder += Term{-whole * *size, {}};
  } else if (divisor.terms().size() > 1 && !lies_below(parts.remainder, divisor)) {
    return {{}, Polynomial(a)};
  }
  return parts;
}

/// `factor * high + low`, with `0 <= low < factor`, and `divisor == factor * rest`.
struct Digits {
  Expr factor, high, low, rest;
};

std::optional<Digits> split_digits(const Polynomial& p, const Polynomial& divisor) {
  if (divisor.terms().size() != 1) return std::nullopt;
  // A product of sums has thousands of terms, and they share a few factors with the divisor.
  std::vector<Polynomial> tried{number(1)};
  for (const Term& term : p.terms()) {
    const Polynomial factor(common_factor(term, divisor.terms()[0]));
    if (term.atoms.empty() || contains(tried, factor)) continue;
    tried.push_back(factor);
    if (!proves_not_negative(factor)) continue;
    const Division parts = take_multiples(p.expr(), factor.expr());
    if (!lies_below(parts.remainder, factor)) continue;
    return Digits{factor.expr(), parts.quotient.expr(), parts.remainder.expr(),
                  divide(divisor, factor).quotient.expr()};
  }
  return std::nullopt;
}

/// Whether `e` is the given division, by something that is not negative.
bool is_division(Expr e, Op op) { return e.op() == op && range_of(e.arg(1)).low >= 0; }

Expr floor_div(Expr a, Expr b) {
  if (b == Expr(0) || range_of(b).low < 0) return opaque(Op::FloorDiv, a, b);
  const auto [quotient, rest] = take_multiples(a, b);
  const Expr whole = quotient.expr();
  if (rest.is_zero() || lies_below(rest, Polynomial(b))) return whole;
  if (const auto digits = split_digits(rest, Polynomial(b))) {
    return whole + digits->high / digits->rest;
  }
  const Expr varying = (rest - number(rest.constant())).expr();
  const auto least = [](Expr e) { return static_cast<double>(range_of(e).low); };
  if (is_division(varying, Op::FloorDiv) && least(varying.arg(1)) * least(b) < 0x1p61) {
    return whole + (varying.arg(0) + rest.constant() * varying.arg(1)) / (varying.arg(1) * b);
  }
  if (rest.constant() == 0 && is_division(varying, Op::FloorMod)) {
    if (const auto period = exact_quotient(varying.arg(1), b)) {
      return whole + varying.arg(0) / b % *period;
    }
  }
  return whole + opaque(Op::FloorDiv, rest.expr(), b);
}

Expr floor_mod(Expr a, Expr b) {
  if (b == Expr(0) || range_of(b).low < 0) return opaque(Op::FloorMod, a, b);
  const Polynomial rest = take_multiples(a, b).remainder;
  const Expr x = rest.expr();
  if (rest.is_zero() || lies_below(rest, Polynomial(b))) return x;
  if (const auto digits = split_digits(rest, Polynomial(b))) {
    return digits->factor * (digits->high % digits->rest) + digits->low;
  }
  if (is_division(x, Op::FloorMod) && exact_quotient(x.arg(1), b)) return x.arg(0) % b;
  return opaque(Op::FloorMod, x, b);
}

Expr extremum(Op op, Expr a, Expr b) {
  const Polynomial difference = Polynomial(b) - Polynomial(a);
  if (proves_not_negative(difference)) return op == Op::Min ? a : b;
  if (proves_not_negative(Polynomial() - difference)) return op == Op::Min ? b : a;
  return precedes(a, b) ? opaque(op, b, a) : opaque(op, a, b);
}

/// `difference == second - first`, with a lane alone on its side, or else no negative coefficient.
std::pair<Polynomial, Polynomial> two_sides(const Polynomial& difference) {
  for (const Term& term : difference.terms()) {
    if (term.atoms.size() != 1 || term.atoms[0].op() != Op::Lane) continue;
    const Polynomial lane(Term{std::abs(term.coefficient), term.atoms});
    if (term.coefficient > 0) return {lane - difference, lane};
    return {lane, difference + lane};
  }
  Polynomial second;
  for (const Term& term : difference.terms()) {
    if (term.coefficient > 0) second += term;
  }
  return {second - difference, second};
}

/// `difference >= 0`
Expr not_negative(const Polynomial& difference) {
  if (proves_not_negative(difference)) return boolean(true);
  if (proves_not_negative(number(-1) - difference)) return boolean(false);
  const bool strict = difference.constant() < 0;
  const auto [low, high] = two_sides(strict ? difference + number(1) : difference);
  return intern(strict ? Op::Lt : Op::Le, DType::Bool, {low.expr(), high.expr()});
}

Expr equal(Expr a, Expr b) {
  Polynomial difference = Polynomial(b) - Polynomial(a);
  if (difference.is_zero()) return boolean(true);
  if (difference.terms().back().coefficient > 0) difference = Polynomial() - difference;
  if (proves_not_negative(difference - number(1)) || proves_not_negative(number(-1) - difference)) {
    return boolean(false);
  }
  const auto [first, second] = two_sides(difference);
  return intern(Op::Eq, DType::Bool, {first.expr(), second.expr()});
}

bool has_extreme_operand(Expr e) { return std::ranges::any_of(e.args(), is_extreme); }

Expr compare_with_extreme(Op op, const Exprs& args) {
  const bool bounded = std::ranges::all_of(args, [](Expr e) {
    return !e.node().reads && !holds_unbounded_value(e) &&
           std::ranges::none_of(subexpressions({e}), has_extreme_operand);
  });
  // No index comes near such a literal unless it holds one, or a value, so 0 can stand for it.
  if (bounded) {
    const Exprs stand_ins = mapped(args, [](Expr e) { return e.is_literal() ? e : Expr(0); });
    const Expr result = fold(op, stand_ins);
    return op == Op::Min || op == Op::Max ? args[position_of(stand_ins, result)] : result;
  }
  return intern(op, op == Op::Min || op == Op::Max ? kIndex : Type(DType::Bool), args);
}

Expr work_out(Op op, const Exprs& args) {
  const bool compares =
      op == Op::Min || op == Op::Max || op == Op::Eq || op == Op::Lt || op == Op::Le;
  if (compares && std::ranges::any_of(args, is_extreme)) return compare_with_extreme(op, args);

  const Expr a = args[0];
  const Expr b = args.back();
  switch (op) {
    case Op::Add:
    case Op::Mul: {
      Polynomial result(a);
      for (Expr arg : std::span(args).subspan(1)) {
        result = op == Op::Add ? std::move(result) + Polynomial(arg) : result * Polynomial(arg);
      }
      return normal_form(std::move(result));
    }
    case Op::Sub: return normal_form(Polynomial(a) - Polynomial(b));
    case Op::Neg: return Expr(0) - a;
    case Op::Abs: return max(a, -a);
    case Op::FloorDiv: return floor_div(a, Polynomial(b).expr());
    case Op::FloorMod: return floor_mod(a, Polynomial(b).expr());
    case Op::Min:
    case Op::Max: return extremum(op, Polynomial(a).expr(), Polynomial(b).expr());
    case Op::Eq: return equal(a, b);
    case Op::Lt: return not_negative(Polynomial(b) - Polynomial(a) - number(1));
    case Op::Le: return not_negative(Polynomial(b) - Polynomial(a));
    default: fail<InternalError>("internal error: {} does not take indices", info(op).name);
  }
}

}  // namespace

bool is_index_op(Op op) {
  using enum Op;
  return contains(
      std::initializer_list<Op>{Add, Sub, Mul, FloorDiv, FloorMod, Min, Max, Neg, Abs, Eq, Lt, Le},
      op);
}

bool is_extreme(Expr e) { return e.is_literal() && std::abs(e.real()) > 0x1p62; }

Expr apply_to_indices(Op op, const Exprs& args) {
  if (!std::ranges::all_of(args, &Expr::is_literal)) return remembered(op, args, work_out);
  return args.size() <= 2 ? fold(op, args) : work_out(op, args);
}

std::optional<Expr> exact_quotient(Expr a, Expr b) {
  const Polynomial divisor(b);
  if (divisor.is_zero()) return std::nullopt;
  const Division parts = divide(Polynomial(a), divisor);
  if (!parts.remainder.is_zero()) return std::nullopt;
  return parts.quotient.expr();
}

std::optional<Linear> linear_in(Expr index, Expr var) {
  const Division parts = divide(Polynomial(index), Polynomial(Term{1, {var}}));
  const Linear line{parts.quotient.expr(), parts.remainder.expr()};
  if (depends_on(line.stride, var) || depends_on(line.offset, var)) return std::nullopt;
  return line;
}

int64_t value_of(Expr size, const std::function<int64_t(Expr)>& symbol_value) {
  if (size.is_literal()) return size.bits();
  const Expr value = rewrite(simplify(size), [&](Expr e) {
    if (is_var(e, VarKind::Local) && e.node().end.defined())
      return Expr(value_of(e.node().end - 1, symbol_value));
    return is_var(e, VarKind::Symbol) ? Expr(symbol_value(e)) : e;
  });
  ensure(value.is_literal(), "only a size has a value");
  return value.bits();
}

int64_t hinted(Expr size) {
  return value_of(size, [](Expr symbol) { return symbol.context()->hint(symbol); });
}

}  // namespace plait::ir
