// Fourier transforms, and the windows and filter banks that go with them.
//
// A signal's last axis has one part if it is real, and two if it is complex.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/operand.hpp"

namespace plait::ops {

struct Fourier {
  bool inverse = false;
  /// Whether the signal is real, and its spectrum only the first `length / 2 + 1` bins.
  bool one_sided = false;
};
/// The axis is first cut, or filled with zeros, to what a transform of this length takes.
Tensor dft(Tensor x, int64_t axis, Expr length, Fourier fourier);
/// From [batch, samples, parts] to [batch, frames, bins, 2]. The window may be undefined.
Tensor stft(Tensor x, Expr step, Expr length, Tensor window, bool one_sided);

/// In f64, the sum of `terms[k] * cos(k * angle)` over one turn, whose end is left out if periodic.
Tensor cosine_window(Context& context, Expr size, const std::vector<double>& terms, bool periodic);

struct MelScale {
  Expr bands;
  Expr dft_length;
  Expr sample_rate;  ///< These three are f64s, in hertz.
  Expr lowest;
  Expr highest;
};
/// In f64, [bins, bands] of triangles whose corners are whole bins.
Tensor mel_weights(Context& context, const MelScale& scale);

}  // namespace plait::ops
