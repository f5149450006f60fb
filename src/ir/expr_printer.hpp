// For a listing whose expressions share variables. ir/print.hpp prints one expression alone.
#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "ir/graph.hpp"

namespace plait::ir {

/// Prints expressions, and remembers what it has called their variables.
class ExprPrinter {
 public:
  /// Values that are used twice are printed once, after "where".
  std::string operator()(const Exprs& roots);
  std::string operator()(Expr root) { return (*this)(Exprs{root}); }

  std::string name(Expr var);
  /// "i < batch, i.1 < 768"
  std::string axes(const Exprs& vars);

 private:
  std::string list(std::span<const Expr> items);
  std::string text(Expr e, int context = 0);
  std::string access(const std::string& base, const Exprs& indices, Expr guard, Expr fill);
  std::string reduction(const Reduction& r);

  std::unordered_map<Expr, std::string> names_;
  std::unordered_map<std::string, int> name_counts_;
  std::unordered_map<Expr, std::string> shared_;
};

}  // namespace plait::ir
