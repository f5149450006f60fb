// The language's types, and its operators and functions of single elements. Nothing converts by
// itself, but for numbers, which take the type of what they meet, and integers beside an index.
// Operands that do not suit are a ModelError.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/expr.hpp"

namespace plait::text {

struct Operand {
  ir::Expr expr;
  /// A number, or a choice between numbers, that has no type yet. It is held as an index, a u64 or
  /// an f64.
  bool is_untyped = false;
  /// The longest chain of operations in it.
  int depth = 0;
};

/// "1e-6", "0xff", "-inf", "true"
Operand number_from(std::string_view text);
/// "f32", or "index"; nothing for any other name.
std::optional<ir::Type> type_named(std::string_view name);
/// "f32", "an index", "the number 1.5"
std::string describe(const Operand& operand);

/// A number with a point is an f32, and any other an index.
ir::Expr settled(const Operand& operand);
/// The operand where `type` is wanted. `role` names it in messages: "the condition".
ir::Expr as_type(const Operand& operand, ir::Type type, std::string_view role);
/// The operands in the one type that they share. `what` names the operator in messages.
ir::Exprs unified(const std::vector<Operand>& operands, std::string_view what);

/// An operator by its symbol, or a function or a cast by its name.
Operand apply_named(std::string_view function, const std::vector<Operand>& operands);
bool is_function(std::string_view name);
/// `a if condition else b`, which stays untyped if both are.
Operand choice(ir::Expr condition, const Operand& a, const Operand& b);

}  // namespace plait::text
