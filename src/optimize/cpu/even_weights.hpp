// The test on the weights, for a shortcut that mixes the terms of different sums.
//
// Such a shortcut's error goes with all that it mixes, while a sum's bound goes with its own terms.
// A test on the data alone can compare the two only if each weight is roughly its column's scale
// times its channel's.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "plait/array.hpp"

namespace plait::optimize {

struct Scales {
  /// An f32 for each channel, about 1 on average.
  Array channels;
  /// What data counts for at each tap: 1, or less if some column's weights are weak there.
  std::vector<double> taps;
};

/// Tells whether a weight has no digits far below its column's largest. If all are so, sums may be
/// exact.
class IsFixedPoint {
 public:
  explicit IsFixedPoint(float largest);
  bool operator()(float weight) const {
    const double units = weight * per_unit_;
    return units == std::trunc(units);
  }

 private:
  double per_unit_;
};

/// For f32 weights of the shape [columns, channels, taps]. Nothing if some column has many zeros or
/// unlike scales, is huge or not finite, or has so few digits that its sums might be exact.
std::optional<Scales> scales_of(const Array& weights);

}  // namespace plait::optimize
