#include "ir/polynomial.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <ranges>
#include <utility>

#include "ir/algebra.hpp"
#include "ir/context.hpp"
#include "ir/fold.hpp"
#include "ir/intern.hpp"

namespace plait::ir {
namespace {

bool newer(Expr a, Expr b) { return a.id() > b.id(); }

bool goes_before(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, precedes);
}

/// A sum or a product in which a coefficient would overflow is left as it stands. Were it to wrap,
/// it would prove anything.
Polynomial as_atom(Op op, Expr a, Expr b) {
  if (a.is_literal() && b.is_literal()) return Polynomial(fold(op, {a, b}));
  return Polynomial(Term{1, {intern(op, kIndex, {a, b})}});
}

std::optional<Term> multiply(const Term& a, const Term& b) {
  Term result;
  if (__builtin_mul_overflow(a.coefficient, b.coefficient, &result.coefficient))
    return std::nullopt;
  std::ranges::merge(a.atoms, b.atoms, std::back_inserter(result.atoms), newer);
  return result;
}

/// No coefficient of a product exceeds the product of these.
double weight_of(const Polynomial& p) {
  double weight = 0;
  for (const Term& term : p.terms()) weight += std::abs(static_cast<double>(term.coefficient));
  return weight;
}

Expr expr_of(const Term& term) {
  if (term.atoms.empty()) return term.coefficient;
  if (term.atoms.size() == 1 && term.coefficient == 1) return term.atoms[0];
  Exprs factors;
  factors.reserve(term.atoms.size() + 1);
  if (term.coefficient != 1) factors.emplace_back(term.coefficient);
  factors.insert(factors.end(), term.atoms.rbegin(), term.atoms.rend());
  return intern(Op::Mul, kIndex, std::move(factors));
}

/// What an index that is no sum or product is known to equal; itself if nothing is known.
Expr resolved(Expr index) {
  if (is_var(index, VarKind::Symbol)) {
    if (const Expr value = index.context()->value_of_symbol(index); value != index) return value;
  }
  const Range range = range_of(index);
  return range.low == range.high && index.op() != Op::Checked ? Expr(range.low) : index;
}

/// An index as one term, if each of its factors is a literal or stands for itself.
std::optional<Term> as_term(Expr index) {
  Term term;
  for (Expr factor :
       index.op() == Op::Mul ? std::span(index.args()) : std::span(&std::as_const(index), 1)) {
    if (factor.is_literal()) {
      if (__builtin_mul_overflow(term.coefficient, factor.bits(), &term.coefficient))
        return std::nullopt;
    } else if (factor.op() != Op::Add && factor.op() != Op::Mul && resolved(factor) == factor) {
      term.atoms.insert(std::ranges::upper_bound(term.atoms, factor, newer), factor);
    } else {
      return std::nullopt;
    }
  }
  return term;
}

}  // namespace

std::optional<Term> divide(const Term& a, const Term& b) {
  if (b.coefficient == -1 && a.coefficient == INT64_MIN) return std::nullopt;
  if (a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(a.atoms, b.atoms, newer)) return std::nullopt;
  Term result{a.coefficient / b.coefficient, {}};
  std::ranges::set_difference(a.atoms, b.atoms, std::back_inserter(result.atoms), newer);
  return result;
}

Term common_factor(const Term& a, const Term& b) {
  Term result{std::gcd(a.coefficient, b.coefficient), {}};
  std::ranges::set_intersection(a.atoms, b.atoms, std::back_inserter(result.atoms), newer);
  return result;
}

Polynomial::Polynomial(Term term) {
  if (term.coefficient != 0) terms_.push_back(std::move(term));
}

Polynomial::Polynomial(Expr index) {
  const auto summands =
      index.op() == Op::Add ? std::span(index.args()) : std::span(&std::as_const(index), 1);
  terms_.reserve(summands.size() + 1);
  for (Expr summand : summands) {
    if (auto term = as_term(summand)) {
      *this += std::move(*term);
    } else if (summand.op() == Op::Mul) {
      Polynomial product(Term{});
      for (Expr factor : summand.args()) product = product * Polynomial(factor);
      *this = std::move(*this) + product;
    } else {
      *this = std::move(*this) + Polynomial(summand.op() == Op::Add ? summand : resolved(summand));
    }
  }
}

int64_t Polynomial::constant() const {
  return !is_zero() && terms_[0].atoms.empty() ? terms_[0].coefficient : 0;
}

Expr Polynomial::expr() const {
  if (is_zero()) return 0;
  if (terms_.size() == 1) return expr_of(terms_[0]);
  Exprs summands;
  summands.reserve(terms_.size());
  for (const Term& term : terms_) summands.push_back(expr_of(term));
  // The constant is added last, where an instruction's address can absorb it.
  if (constant() != 0) std::ranges::rotate(summands, summands.begin() + 1);
  return intern(Op::Add, kIndex, std::move(summands));
}

Polynomial& Polynomial::operator+=(Term term) {
  const auto place = std::ranges::lower_bound(terms_, term, goes_before);
  if (place == terms_.end() || place->atoms != term.atoms) {
    if (term.coefficient != 0) terms_.insert(place, std::move(term));
    return *this;
  }
  int64_t sum = 0;
  if (__builtin_add_overflow(place->coefficient, term.coefficient, &sum))
    return *this = as_atom(Op::Add, expr(), expr_of(term));
  place->coefficient = sum;
  if (sum == 0) terms_.erase(place);
  return *this;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  // The constant goes last, since only beside an atom can it be kept from wrapping.
  for (const Term& term : std::views::reverse(b.terms_)) a += term;
  return a;
}

Polynomial operator-(Polynomial a, const Polynomial& b) {
  for (const Term& term : std::views::reverse(b.terms_)) {
    const bool is_lowest = term.coefficient == INT64_MIN;
    a += Term{is_lowest ? INT64_MAX : -term.coefficient, term.atoms};
    if (is_lowest) a += Term{1, term.atoms};
  }
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const Term& left : a.terms_) {
    for (const Term& right : b.terms_) {
      auto term = multiply(left, right);
      if (!term) return as_atom(Op::Mul, a.expr(), b.expr());
      result += std::move(*term);
    }
  }
  return result;
}

bool may_multiply(const Polynomial& a, const Polynomial& b) {
  return weight_of(a) * weight_of(b) < 0x1p61;
}

Division divide(Polynomial dividend, const Polynomial& divisor) {
  Division result;
  while (!dividend.is_zero()) {
    const Term leading = dividend.terms().back();
    const auto step = divide(leading, divisor.terms().back());
    // A step that overflowed would not take the leading term away.
    if (step && (divisor.terms().size() == 1 ||
                 (may_multiply(Polynomial(*step), divisor) && weight_of(dividend) < 0x1p62))) {
      result.quotient += *step;
      dividend = std::move(dividend) - Polynomial(*step) * divisor;
    } else {
      result.remainder += leading;
      dividend = std::move(dividend) - Polynomial(leading);
    }
  }
  return result;
}

}  // namespace plait::ir
