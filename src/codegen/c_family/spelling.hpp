// Types, literals and elementwise operations in C.
#pragma once

#include <string>
#include <vector>

#include "codegen/c_family/dialect.hpp"
#include "ir/expr.hpp"

namespace plait::codegen::c_family {

/// Later ones bind tighter. Bits stands for all the operators on bits: their operands always get
/// parentheses, since few readers know their order.
enum class Precedence : uint8_t { Choice, Or, And, Bits, Comparison, Sum, Product, Unary, Primary };

/// An expression.
struct Code {
  std::string text;
  Precedence precedence = Precedence::Primary;

  /// The text, in parentheses unless it binds at least that tightly.
  std::string within(Precedence least) const;
};
using Codes = std::vector<Code>;

/// An operator that groups from the left.
Code infix(const Code& a, std::string_view symbol, const Code& b);
Code prefix(std::string_view symbol, const Code& a);
Code choice(const Code& condition, const Code& a, const Code& b);
Code call(std::string_view function, const Codes& args);
Code element(const Code& pointer, const Code& index);
Code converted(std::string_view type, const Code& value);

/// As it appears in the names of definitions: "f32", "index".
std::string short_name(ir::Type type);
/// Of a variable, and of an element in memory, where a bool is a byte.
std::string type_name(ir::Type type);
std::string stored_name(DType dtype);

Code literal(ir::Expr value, const Dialect& dialect);
/// An operation from Add to Round but Select, Cast and Bitcast, and not on indices.
Code elementwise(ir::Expr e, const Codes& operands, const Dialect& dialect);
/// Casts and bitcasts that do not give an index.
Code cast(DType to, ir::Type from, const Code& value);
Code bitcast(DType to, DType from, const Code& value);

}  // namespace plait::codegen::c_family
