// The ways in which a processor takes a step of a sum of products. Packing chooses one for each
// product, and the one register tile is built around it.
#pragma once

#include <cstdint>
#include <string>

#include "plait/array.hpp"

namespace plait::target {

/// `sums += a * b` on one vector of sums, where `a` is the same for every column.
struct ProductInstruction {
  /// How an LLVM intrinsic takes its arguments.
  enum class Call : uint8_t {
    Products,  ///< `sums + f(a, b)`
    Words,     ///< `f(sums, a, b)`, with the terms of a lane as one integer.
    Fields,    ///< `f(sums, a, b)`, overloaded on the types of `sums` and `b`.
    Halves,    ///< `f(sums, a, b)`, on vectors of bf16.
  };

  std::string name;
  DType a, b, sum;
  /// The neighbouring terms of each column's sum that it takes at once.
  int terms = 1;
  /// The lanes that a column has: 1, or one for each term, which are added when a pass ends.
  int lanes = 1;
  /// How many can start in a cycle, and the cycles until the next can take its sums.
  int per_cycle = 2;
  int latency = 4;
  /// Whether a step is two additions and two multiply-adds for three terms: see ir/paired.hpp.
  bool is_paired = false;

  // The largest register tile. The registers decide among those within it.
  int most_rows = 8;
  int most_vectors = 4;
  /// The vector registers that it takes beside its operands and sums.
  int temporaries = 0;

  /// Of a dot product. Without one, it is spelled as ordinary arithmetic.
  std::string intrinsic;
  Call call = Call::Words;

  int terms_per_lane() const { return terms / lanes; }
  bool is_dot() const { return terms_per_lane() > 1; }
};

}  // namespace plait::target
