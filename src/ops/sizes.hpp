// Sizes that depend on tensors' elements.
//
// However involved its formula, such a size is computed in a small tensor and read back as one
// plain symbol, of which the simplifier can make much more.
#pragma once

#include <array>
#include <string>
#include <unordered_map>

#include "ops/operand.hpp"

namespace plait::ops {

enum class Sign : uint8_t { NotNegative, Any };

/// An integer as an index. One that is read from a tensor is brought within 2^48 of 0.
Expr as_index(Expr value);

/// Likewise, the length of a range of integers of any magnitude. The step is not 0.
Expr count_whole_steps(Expr start, Expr stop, Expr step);

class SizeReader {
 public:
  explicit SizeReader(Context& context) : context_(context) {}

  /// The indices, with a symbol for each that reads tensors; the same one for the same formula. The
  /// run fails if one of those has the wrong sign.
  Exprs read(const Exprs& indices, Sign sign = Sign::NotNegative);
  /// Context::require, for a condition that may read tensors.
  void require(Expr condition, const std::string& message);
  /// Requires that a shape in which sizes were read is not too large for index arithmetic.
  void require_addressable(const Shape& shape);

 private:
  struct Reading {
    Expr symbol;
    int scope = 0;
  };
  /// The symbol, if it is sure to be bound here.
  Expr find(Expr index, Sign sign) const;

  Context& context_;
  std::array<std::unordered_map<Expr, Reading>, 2> readings_;  ///< For each sign.
};

}  // namespace plait::ops
