// The expressions of one kernel, and the lines that they are written into.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "codegen/c_family/dialect.hpp"
#include "codegen/c_family/spelling.hpp"
#include "ir/device_function.hpp"

namespace plait::codegen::c_family {

/// A subexpression that is used twice, or is long, gets a variable of its own. That lasts to the
/// end of the block if its value cannot change, and otherwise for one statement.
class Expressions {
 public:
  Expressions(const ir::Function& kernel, const Dialect& dialect);

  void line(const std::string& text);
  /// The lines that `write` adds, in a scope of their own and in braces.
  std::string block(const std::function<void()>& write);

  /// An identifier that nothing else has, neither in the kernel nor in any dialect.
  std::string fresh_name(std::string_view hint);
  /// Names a variable.
  std::string define(ir::Expr var);
  /// Lets an immutable variable stand for its value.
  void remember(ir::Expr value, ir::Expr var);
  /// Declares a constant that holds what `code` gives now.
  Code hold(ir::Expr like, const Code& code);

  /// For the expressions of one statement. It may add lines, which must come before that statement.
  Codes evaluate(const ir::Exprs& roots);
  /// Whether it has one value wherever it is in scope.
  bool is_stable(ir::Expr e) const { return !unstable_.contains(e); }

  /// The type of a variable that can hold it.
  std::string type_of(ir::Expr e) const;
  /// The type of a pointer to other elements in the same memory.
  std::string pointer_type(ir::Expr pointer, std::string_view element) const;
  const ir::Pointers& pointers() const { return pointers_; }

 private:
  using Counts = std::unordered_map<ir::Expr, int>;

  Code code_of(ir::Expr e) const;
  bool deserves_name(ir::Expr e, const Code& code, int uses) const;
  Code spell(ir::Expr e) const;
  Code spell_load(ir::Expr e) const;
  Code spell_builtin(ir::Expr e) const;
  Code spell_index(ir::Expr e) const;
  Code spell_sum(ir::Expr e) const;
  Code spell_product(ir::Exprs factors) const;
  Code spell_division(ir::Expr e) const;
  /// Calls the definition of that name for 64-bit or for ordinary indices, as `e` needs.
  Code call_on_indices(std::string_view name, ir::Expr e, const Codes& args) const;
  ir::Exprs widest_first(ir::Exprs operands) const;

  const Dialect& dialect_;
  ir::Pointers pointers_;
  ir::UnboundedIndices unbounded_;
  std::unordered_set<ir::Expr> unstable_;
  /// Throughout the kernel.
  Counts uses_;
  std::map<std::string, int> stems_;
  /// The variables in scope, and the stable expressions that have one.
  std::unordered_map<ir::Expr, Code> named_;
  /// The other subexpressions of the current statement.
  std::unordered_map<ir::Expr, Code> current_;
  std::string lines_;
};

}  // namespace plait::codegen::c_family
