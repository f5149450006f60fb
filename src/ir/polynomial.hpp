// An index as a sum of terms, in which like terms have merged. An atom is any index that is not
// itself a sum, a product or a literal, or else one whose coefficients would overflow.
#pragma once

#include <vector>

#include "ir/expr.hpp"

namespace plait::ir {

struct Term {
  int64_t coefficient = 1;
  Exprs atoms;  ///< Newest first. A power repeats its atom.

  bool operator==(const Term&) const = default;
};

/// `a / b`, if `b` divides it.
std::optional<Term> divide(const Term& a, const Term& b);
Term common_factor(const Term& a, const Term& b);

class Polynomial {
 public:
  Polynomial() = default;
  explicit Polynomial(Term term);
  /// Symbols are replaced by what the facts say that they equal.
  explicit Polynomial(Expr index);

  /// Ordered by their newest atom: the constant first, and terms of inner loops after outer ones.
  const std::vector<Term>& terms() const { return terms_; }
  bool is_zero() const { return terms_.empty(); }
  int64_t constant() const;
  Expr expr() const;

  Polynomial& operator+=(Term term);
  friend Polynomial operator+(Polynomial a, const Polynomial& b);
  friend Polynomial operator-(Polynomial a, const Polynomial& b);
  friend Polynomial operator*(const Polynomial& a, const Polynomial& b);
  bool operator==(const Polynomial&) const = default;

 private:
  std::vector<Term> terms_;
};

/// Whether the coefficients of their product are sure to fit, with room to spare.
bool may_multiply(const Polynomial& a, const Polynomial& b);

/// `dividend == divisor * quotient + remainder`
struct Division {
  Polynomial quotient;
  Polynomial remainder;
};
/// Long division, by whole coefficients only. The divisor is not zero.
Division divide(Polynomial dividend, const Polynomial& divisor);

}  // namespace plait::ir
