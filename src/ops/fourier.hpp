// The fast Fourier transform, in O(n log n) steps for any length, fixed or not.
#pragma once

#include "ops/operand.hpp"

namespace plait::ops {

/// From [..., n, parts] in f32 or f64 to the first bins, as [..., bins, 2]. Neither direction is
/// scaled.
Tensor fft(Tensor x, Expr bins, bool inverse);

}  // namespace plait::ops
