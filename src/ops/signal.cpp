#include "ops/signal.hpp"

#include <algorithm>
#include <numbers>

#include "base/error.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/fourier.hpp"
#include "ops/indexed.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

/// Keeps the product of two subscripts from overflowing.
constexpr int64_t kMaxLength = int64_t{1} << 30;

Expr angle_of(Expr steps, Expr per_turn) {
  return cast(DType::F64, steps % per_turn) / cast(DType::F64, per_turn) * (2 * std::numbers::pi);
}

/// Cuts [..., n, parts], or fills it with zeros.
Tensor with_length(Tensor x, Expr length) {
  const int at = x.rank() - 2;
  const Exprs none(x.rank(), 0);
  return pad(x, {none, replaced(none, at, simplify(length - x.dim(at)))},
             ir::literal(x.dtype(), 0));
}

/// The whole spectrum of a real signal, whose second half mirrors the first in conjugates.
Tensor with_both_sides(Tensor x, Expr length) {
  const size_t at = x.rank() - 2;
  const Tensor half = with_length(x, length / 2 + 1);
  return compute(x.context(), replaced(x.shape(), at, length), [&](const Exprs& i) {
    const Expr value = half(replaced(i, at, min(i[at], length - i[at])));
    return select((2 * i[at] > length) & (i.back() > 0), -value, value);
  });
}

void require_signal(Tensor x, Expr length, Fourier fourier) {
  require_type(x, Elements::Float);
  require_min_rank(x, 2);
  const Expr parts = shape_of(x).back();
  x.context().require(
      (1 <= parts) & (parts <= 2),
      fmt::format("the last size of {} must be 1 for real numbers, or 2 for complex ones",
                  describe(x)));
  if (fourier.one_sided) {
    x.context().require(eq(parts, fourier.inverse ? 2 : 1),
                        fmt::format("a one-sided transform is from real numbers to complex ones, "
                                    "or back if inverse, but the input is {}",
                                    describe(x)));
  }
  x.context().require(
      (0 < length) & (length <= kMaxLength),
      fmt::format("the transform's length is {}, and must be from 1 to 2^30", to_string(length)));
}

/// The order that exchanges an axis with the last but one.
Ints exchange(int axis, int rank) {
  Ints order = axis_range(0, rank);
  std::swap(order[axis], order[rank - 2]);
  return order;
}

/// Models take a bin's phase as `atan(imaginary / real)`, or its logarithm, and count on rounding
/// noise to keep it from 0. So a bin whose terms cancel exactly becomes real and positive, with the
/// phase that `atan2` gives to 0, and smaller by far than the error of any other in its frame.
Tensor with_phases(Tensor bins, Tensor frames) {
  const double trace = bins.dtype() == DType::F64 ? 0x1p-80 : 0x1p-40;
  const Tensor peaks = reduce(map(frames, ir::abs), ir::Op::Max, {2, 3});
  return compute(bins.context(), bins.shape(), [&](const Exprs& i) {
    const Expr is_zero = eq(bins(replaced(i, 3, 0)), 0.0) & eq(bins(replaced(i, 3, 1)), 0.0);
    return select(is_zero & (i[3] < 1), peaks({i[0], i[1], 0, 0}) * trace, bins(i));
  });
}

}  // namespace

Tensor dft(Tensor x, int64_t along, Expr length, Fourier fourier) {
  length = simplify(length);
  require_signal(x, length, fourier);
  const int axis = normalize_axis(along, x.rank());
  if (axis == x.rank() - 1) {
    fail<ModelError>("axis {} of {} holds the parts of numbers, and cannot be transformed", along,
                     describe(x));
  }
  const Ints order = exchange(axis, x.rank());
  const Tensor lines = in_accumulator_type(transpose(x, order));
  Tensor y;
  if (fourier.inverse) {
    y = fft(fourier.one_sided ? with_both_sides(lines, length) : with_length(lines, length), length,
            true);
    if (fourier.one_sided) y = slice(y, {{-1, 0, 1}});
    y = map(y, [&](Expr total) { return total / same_type(total, length); });
  } else {
    y = fft(with_length(lines, length), fourier.one_sided ? length / 2 + 1 : length, false);
  }
  return transpose(astype(y, x.dtype()), order);
}

Tensor stft(Tensor x, Expr step, Expr length, Tensor window, bool one_sided) {
  Context& context = x.context();
  require_rank(x, 3);
  require_signal(x, length, {.one_sided = one_sided});
  context.require(step > 0, fmt::format("the step is {}, and must be 1 or more", to_string(step)));
  context.require(length <= simplify(x.dim(1)), fmt::format("a frame of {} must fit axis 1 of {}",
                                                            to_string(length), describe(x)));
  if (window.defined()) {
    require_same_type({x, window});
    require_shape(window, {length}, "the window");
  }
  const DType wide = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Shape shape{x.dim(0), (x.dim(1) - length) / step + 1, length, x.dim(2)};
  const Tensor frames = compute(context, shape, [&](const Exprs& i) {
    const Expr sample = cast(wide, x({i[0], i[1] * step + i[2], i[3]}));
    return window.defined() ? sample * cast(wide, window({i[2]})) : sample;
  });
  return astype(with_phases(dft(frames, 2, length, {.one_sided = one_sided}), frames), x.dtype());
}

Tensor cosine_window(Context& context, Expr size, const std::vector<double>& terms, bool periodic) {
  return compute(context, {size}, [&](const Exprs& i) {
    // As in NumPy, a symmetric window of one element is the peak.
    const Expr is_peak = ir::boolean(!periodic) & eq(size, 1);
    const Expr period = select(is_peak, 2, periodic ? size : size - 1);
    Expr value = terms[0];
    for (size_t k = 1; k < terms.size(); ++k) {
      value = value + terms[k] * cos(angle_of(k * select(is_peak, 1, i[0]), period));
    }
    return value;
  });
}

Tensor mel_weights(Context& context, const MelScale& scale) {
  context.require(scale.dft_length >= 0,
                  fmt::format("the transform's length is {}, and must be 0 or more",
                              to_string(scale.dft_length)));
  // The mel scale is this logarithm times a constant, which cancels.
  constexpr double kKnee = 700;
  const Expr low = log1p(scale.lowest / kKnee);
  const Expr step = (log1p(scale.highest / kKnee) - low) / cast(DType::F64, scale.bands + 2);
  const Tensor corners = compute(context, {scale.bands + 2}, [&](const Exprs& i) {
    const Expr hertz = kKnee * expm1(low + cast(DType::F64, i[0]) * step);
    return floor(cast(DType::F64, scale.dft_length + 1) * hertz / scale.sample_rate);
  });
  return compute(context, {scale.dft_length / 2 + 1, scale.bands}, [&](const Exprs& i) {
    const Expr bin = cast(DType::F64, i[0]);
    const Expr peak = corners({i[1] + 1});
    const Expr foot = select(bin < peak, corners({i[1]}), corners({i[1] + 2}));
    const Expr height = select(eq(foot, peak), 0.0, max((bin - foot) / (peak - foot), 0.0));
    return select(eq(bin, peak), 1.0, height);
  });
}

}  // namespace plait::ops
