// Expressions in Python's spelling.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <unordered_map>

#include "ir/expr.hpp"

namespace plait::codegen::nki {

/// A Python literal.
std::string string_literal(std::string_view text);
/// The name that NumPy gives a type: "float32".
std::string_view dtype_name(DType dtype);
/// "np.float32", "ml_dtypes.bfloat16"
std::string numpy_type(DType dtype);

/// Prints the expressions of one function, and names its variables.
class Speller {
 public:
  enum class Place : uint8_t {
    Kernel,  ///< Python's numbers, and tiles.
    Entry,   ///< Indices are Python's integers, and other values NumPy's.
    Arrays,  ///< Any value or index may be an array.
  };

  /// What the text needs from the top of the module is added to `helpers`.
  Speller(Place place, std::set<std::string>& helpers);

  std::string operator()(ir::Expr e) { return text(e, 0); }
  std::string list(std::span<const ir::Expr> items);
  /// "(2, n)", or "(1,)" for no items.
  std::string shape(std::span<const ir::Expr> items);
  std::string type(DType dtype);

  /// An identifier like `wanted` that nothing else has.
  std::string fresh(std::string_view wanted);
  /// The identifiers that `code` takes are free again afterwards.
  void with_local_names(const std::function<void()>& code);
  /// Says how to print a variable, or any other expression.
  void bind(ir::Expr e, std::string text) { names_[e] = std::move(text); }

 private:
  /// `context` is the precedence below which it needs parentheses.
  std::string text(ir::Expr e, int context);
  std::string literal(ir::Expr e);
  std::string sum(ir::Expr e, int context);
  std::string infix(ir::Expr e, std::string_view symbol, int precedence, int context);
  std::string plain(ir::Expr e, int context);
  std::string cast(ir::Expr e);
  std::string array_operation(ir::Expr e, int context);
  std::string call(ir::Expr e);
  std::string helper(const std::string& name, const std::string& arguments);

  Place place_;
  std::set<std::string>& helpers_;
  std::unordered_map<ir::Expr, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace plait::codegen::nki
