// Maps whose last axes are much shorter than a vector, such as a pixel's channels.
#pragma once

#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

/// In all the copies of a formula, one for each element of a short row.
inline constexpr int kMostUnrolledOperations = 400;

/// Whole rows that are stored one after another, and fill vectors between them.
class ShortRows {
 public:
  /// If the last of `loops` are such rows, and are the better for it. `exprs` are the index to
  /// store at and the value.
  static std::optional<ShortRows> find(const Loops& loops, const ir::Exprs& exprs, DType stored,
                                       const target::Cpu& cpu);

  /// The loops within one row. The loop before them numbers the rows.
  const Loops& loops() const { return loops_; }

  /// Stores a vector of rows, along `axis`, in as many vectors as a row has elements.
  void store(ir::Block& block, ir::Expr pointer, const ir::Exprs& exprs, ir::Expr axis,
             const Vector& rows) const;

 private:
  explicit ShortRows(Loops loops);

  /// Whether the index steps through the rows as the stores do.
  bool is_dense(ir::Expr index, ir::Expr axis) const;
  bool is_dense_load(ir::Expr e, ir::Expr axis) const;
  /// `e` at one position in a row.
  ir::Expr at(ir::Expr e, int position) const;

  Loops loops_;
  ir::Exprs axes_;
  int length_;
};

}  // namespace plait::schedule
