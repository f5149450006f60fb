// Paired products: Winograd's inner product of 1968, on two of every three terms of a sum.
//
//   a0 b0 + a1 b1  =   (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//                  =  -(a0 - b1)(a1 - b0) + a0 a1 + b0 b1
//
// That is two additions and one multiply-add, and the third term is a plain multiply-add, so a core
// with two pipes for each takes three terms in a cycle. The corrections are summed once for a row
// and once for a column. A run is three consecutive terms, so that a panel is read in order. Runs
// take the two forms by turns, so that the corrections do not pile up. A group has a run for each
// lane of a vector, and terms after the last whole group are plain.
//
// Rows and columns are scaled up by powers of two to a like size. The rounding error is then a
// plain sum's, plus some that goes with P, the L2 norm of a row's or a column's a0 a1. It has to be
// small beside the sum of the terms' magnitudes, and for any level L that is at least
//
//   L (|a|1 - D |a|2),  where D is the L2 norm of max(1 - |b| / L, 0).
//
// A row is paired only if this covers kNoise (Pa + Pb) in every column.
#pragma once

#include <cstdint>

namespace plait::ir::paired {

inline constexpr int kRun = 3;

/// The root mean square to scale to. It is large so that scaling is upwards, and so exact.
inline constexpr int kSizeExponent = 20;
inline constexpr double kSize = 1 << kSizeExponent;
/// L. A lower one lets sparser rows pass, and a higher one more uneven weights.
inline constexpr double kLevel = kSize / 10;
/// 1e-5 of this many times P is about six standard deviations of the error that P brings, or
/// three if it all comes from one pair.
inline constexpr double kNoise = 1. / 12;

/// The rows of a product's table, which has an f32 for each column of its panels.
enum TableRow : uint8_t {
  kScale,       ///< A weight is the panel's element times this.
  kCorrection,  ///< In the scaled units, as are the rest.
  kDeficit,     ///< The largest D of any column.
  kPenalty,     ///< The largest kNoise Pb / L.
  kTableRows,
};

}  // namespace plait::ir::paired
