#include "ir/polynomial.hpp"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "ir/algebra.hpp"
#include "ir/context.hpp"
#include "ir/intern.hpp"

namespace plait::ir {
namespace {

bool newer(Expr a, Expr b) { return a.id() > b.id(); }

bool goes_before(const Term& a, const Term& b) {
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, precedes);
}

// Only absurd sizes overflow, and those are refused elsewhere; wrapping keeps this defined.
int64_t wrapping_sum(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
}
int64_t wrapping_product(int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
}

Term multiply(const Term& a, const Term& b) {
  Term result{wrapping_product(a.coefficient, b.coefficient), {}};
  std::ranges::merge(a.atoms, b.atoms, std::back_inserter(result.atoms), newer);
  return result;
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
      term.coefficient = wrapping_product(term.coefficient, factor.bits());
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
  if (b.coefficient != -1 && a.coefficient % b.coefficient != 0) return std::nullopt;
  if (!std::ranges::includes(a.atoms, b.atoms, newer)) return std::nullopt;
  Term result{
      b.coefficient == -1 ? wrapping_product(a.coefficient, -1) : a.coefficient / b.coefficient,
      {}};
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
  place->coefficient = wrapping_sum(place->coefficient, term.coefficient);
  if (place->coefficient == 0) terms_.erase(place);
  return *this;
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const Term& term : b.terms_) a += term;
  return a;
}

Polynomial operator-(Polynomial a, const Polynomial& b) {
  for (const Term& term : b.terms_) a += Term{wrapping_product(term.coefficient, -1), term.atoms};
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial result;
  for (const Term& left : a.terms_) {
    for (const Term& right : b.terms_) result += multiply(left, right);
  }
  return result;
}

Division divide(Polynomial dividend, const Polynomial& divisor) {
  Division result;
  while (!dividend.is_zero()) {
    const Term leading = dividend.terms().back();
    if (const auto step = divide(leading, divisor.terms().back())) {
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
