// Weights that a model computes from fewer bits, and that can stay in those bits.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace plait::optimize {

/// A value that is stored, and the variable that stands for it in a formula.
struct Part {
  ir::Expr value;
  ir::Expr var;
};

struct Encoding {
  Part codes;
  /// A type that holds every code: an integer of 4 or 8 bits, or a float of 16.
  DType dtype;
  /// Scales, zero points and the like.
  std::vector<Part> parameters;
  /// The weight, over the variables of the parts.
  ir::Expr formula;
};

/// The narrowest encoding of `weight` in which only the codes depend on `axis`.
std::optional<Encoding> find_encoding(ir::Expr weight, ir::Expr axis);

/// The narrowest float that `value` can be stored as, with nothing lost. A checkpoint that was
/// trained in 16 bits is often exported in 32, so this looks at the values of constants.
DType narrowest_float(ir::Expr value);
/// `value` as its own code, in that type.
Encoding encoding_as(DType dtype, ir::Expr value);

}  // namespace plait::optimize
