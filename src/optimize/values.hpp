// Looking into formulas: above all, at the integers that they give, to store those in fewer bits.
#pragma once

#include <optional>

#include "ir/graph.hpp"

namespace plait::optimize {

/// Inclusive bounds on an integer value. They follow reads into a few formulas and small constants.
ir::Range value_range(ir::Expr value);
/// The bounds of an integer type.
ir::Range range_of_type(DType dtype);

inline bool fits(ir::Range range, DType dtype) {
  const ir::Range room = range_of_type(dtype);
  return room.low <= range.low && range.high <= room.high;
}
ir::Range hull(ir::Range a, ir::Range b);
/// Whether a value is known to be one of that type's: an integer by its range, and a float by
/// having been of that type.
bool holds(DType dtype, ir::Expr value);

/// `f32(codes) * scale`, where the codes are a byte less its zero point.
struct Scaled {
  static constexpr int64_t kLargestCode = 255;

  ir::Expr codes;
  ir::Expr scale;
};
/// It looks through views, a pad and casts.
std::optional<Scaled> as_scaled(ir::Expr value);

/// Whether it is 0 outside some condition.
bool is_padding(ir::Expr value);
/// A scalar can be read wherever its reader is padding.
ir::Expr without_needless_guards(ir::Expr value);

/// Whether it reads a formula that may be evaluated in its place.
bool is_expandable(ir::Expr value);
/// If a tensor is cheap enough for a product to evaluate as it fetches its operands, as a pad or a
/// scaling is, the one read in its formula. Otherwise undefined.
ir::Expr light_source(ir::Tensor tensor);
/// Whether it is a view with a fill beyond some length that comes from data, as of a cache.
bool is_cut_short(ir::Tensor tensor);
/// `value`, reading nothing where `guard` is false. There it may be anything.
ir::Expr guard_reads(ir::Expr value, ir::Expr guard);

}  // namespace plait::optimize
