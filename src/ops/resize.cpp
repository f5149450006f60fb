// Resampling, one axis at a time. Coordinates are exact ratios of indices, so no rounding error
// decides which element is nearest.
#include <cmath>

#include "base/error.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::ops {
namespace {

using Align = Resampling::Align;
using Method = Resampling::Method;

/// Where element `i` of the result lies among the input's.
Ratio source_of(Expr i, Expr old_size, Expr new_size, Ratio scale, Align align) {
  const auto [up, down] = scale;
  const Expr from_edges = (2 * i + 1) * down - up;
  switch (align) {
    case Align::Edges: break;
    case Align::EdgesOrFirst: return {select(new_size > 1, from_edges, 0), 2 * up};
    case Align::Middles: return {from_edges + old_size * up - new_size * down, 2 * up};
    case Align::Firsts: return {i * down, up};
    case Align::Corners: return {i * (old_size - 1), max(new_size - 1, 1)};
  }
  return {from_edges, 2 * up};
}

Expr rounded(Ratio x, Method method) {
  const auto [top, bottom] = x;
  switch (method) {
    case Method::Ceil: return ceil_div(top, bottom);
    case Method::HalfDown: return ceil_div(2 * top - bottom, 2 * bottom);
    case Method::HalfUp: return (2 * top + bottom) / (2 * bottom);
    default: return top / bottom;
  }
}

}  // namespace

Ratio ratio_of(float value) {
  constexpr float kLimit = 1 << 14;
  if (!(value >= 1 / kLimit && value <= kLimit)) {
    fail<ModelError>("a scale is {}, and must be from 1/{} to {}", value, kLimit, kLimit);
  }
  // The convergents of its continued fraction, until one is near enough.
  int64_t top = 1, bottom = 0, last_top = 0, last_bottom = 1;
  for (double rest = value;; rest = 1 / (rest - std::floor(rest))) {
    const auto whole = static_cast<int64_t>(rest);
    last_top = std::exchange(top, whole * top + last_top);
    last_bottom = std::exchange(bottom, whole * bottom + last_bottom);
    const double quotient = static_cast<double>(top) / static_cast<double>(bottom);
    if (static_cast<float>(quotient) == value) return {top, bottom};
  }
}

Tensor resize(Tensor x, int64_t along, Expr size, Ratio scale, Resampling resampling) {
  Context& context = x.context();
  const int axis = normalize_axis(along, x.rank());
  const Expr old_size = simplify(x.dim(axis));
  if (simplify(size) == old_size && simplify(scale.numerator) == simplify(scale.denominator)) {
    return x;
  }
  const Shape shape = valid_shape(context, replaced(x.shape(), axis, size));
  context.require((old_size > 0) | eq(size, 0),
                  fmt::format("axis {} of {} is empty, and cannot be enlarged", axis, describe(x)));
  const auto source = [&](Expr i) { return source_of(i, old_size, size, scale, resampling.align); };
  const auto element = [&](const Exprs& i, Expr index) {
    return x(replaced(i, axis, clamp(index, 0, old_size - 1)));
  };
  if (resampling.method != Method::Linear) {
    return compute(context, shape, [&](const Exprs& i) {
      return element(i, rounded(source(i[axis]), resampling.method));
    });
  }
  if (!is_float(x.dtype())) {
    fail<UnsupportedError>("only floats can be interpolated, and the input is {}", describe(x));
  }
  const Tensor fraction = compute(context, {size}, [&](const Exprs& i) {
    const auto [top, bottom] = source(i[0]);
    return cast(x.dtype(), top % bottom) / cast(x.dtype(), bottom);
  });
  return compute(context, shape, [&](const Exprs& i) {
    const Expr below = rounded(source(i[axis]), Method::Floor);
    const Expr weight = fraction({i[axis]});
    return element(i, below) * (1.0 - weight) + element(i, below + 1) * weight;
  });
}

}  // namespace plait::ops
