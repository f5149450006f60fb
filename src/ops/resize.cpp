// Resampling, one axis at a time. Coordinates are exact ratios of indices, so no rounding error
// decides which element is nearest.
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "ir/traverse.hpp"
#include "ops/resample.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using Align = Resampling::Align;

/// Anywhere beyond the ends is as good as just beyond them.
Ratio source_in_crop(Expr i, Expr old_size, const ResizedAxis& to) {
  const Expr steps = cast(DType::F64, max(to.size - 1, 1));
  const Expr progress = select(to.size > 1, cast(DType::F64, i) / steps, 0.5);
  const Expr last = cast(DType::F64, old_size - 1);
  const Expr position = (to.crop_begin + progress * (to.crop_end - to.crop_begin)) * last;
  return fixed_point(clamp(position, -1.0, last + 1.0));
}

/// Where element `i` of the result lies among the input's.
Ratio source_of(Expr i, Expr old_size, const ResizedAxis& to, Align align) {
  const auto [up, down] = to.scale;
  const Expr from_edges = (2 * i + 1) * down - up;
  switch (align) {
    case Align::Edges: break;
    case Align::EdgesOrFirst: return {select(to.size > 1, from_edges, 0), 2 * up};
    case Align::Middles: return {from_edges + old_size * up - to.size * down, 2 * up};
    case Align::Firsts: return {i * down, up};
    case Align::FirstAndEdge: return {(2 * i + 1) * down, 2 * up};
    case Align::Corners: return {i * (old_size - 1), max(to.size - 1, 1)};
    case Align::Crop: return source_in_crop(i, old_size, to);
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

Expr quotient(Ratio x, DType dtype) {
  return cast(dtype, x.numerator) / cast(dtype, x.denominator);
}

Expr fraction_of(Ratio x, DType dtype) {
  return quotient({x.numerator % x.denominator, x.denominator}, dtype);
}

bool changes_nothing(Tensor x, const ResizedAxis& to) {
  return simplify(to.size) == simplify(x.dim(to.axis)) &&
         simplify(to.scale.numerator) == simplify(to.scale.denominator) &&
         to.crop_begin == Expr(0.0) && to.crop_end == Expr(1.0);
}

/// Resizes one axis.
class Resizer {
 public:
  Resizer(Tensor x, const ResizedAxis& to, const Resampling& resampling)
      : x_(x),
        to_(to),
        resampling_(resampling),
        old_size_(simplify(x.dim(to.axis))),
        shape_(valid_shape(x.context(), replaced(x.shape(), to.axis, to.size))) {
    x.context().require(
        (old_size_ > 0) | eq(to.size, 0),
        fmt::format("axis {} of {} is empty, and cannot be enlarged", to.axis, describe(x)));
  }

  Tensor result() const {
    const Filter& filter = resampling_.filter;
    const bool is_plain =
        filter.method == Method::Linear && stretch().numerator == stretch().denominator;
    const Tensor y = filter.is_nearest() ? nearest() : is_plain ? blended() : filtered();
    return resampling_.align == Align::Crop ? filled(y) : y;
  }

 private:
  Ratio source(Expr i) const { return source_of(i, old_size_, to_, resampling_.align); }
  Expr below(Expr i) const { return rounded(source(i), Method::Floor); }
  Expr element(const Exprs& i, Expr index) const {
    return x_(replaced(i, to_.axis, clamp(index, 0, old_size_ - 1)));
  }
  /// The factor by which the filter is widened.
  Ratio stretch() const {
    const auto [up, down] = to_.scale;
    return resampling_.antialias ? Ratio{max(down, up), up} : Ratio{1, 1};
  }

  Tensor nearest() const {
    const Method method = resampling_.filter.method;
    const Expr shrinks = to_.scale.numerator < to_.scale.denominator;
    return compute(x_.context(), shape_, [&](const Exprs& i) {
      const Ratio at = source(i[to_.axis]);
      if (method != Method::CeilIfShrunk) return element(i, rounded(at, method));
      return element(i, select(shrinks, rounded(at, Method::Ceil), rounded(at, Method::Floor)));
    });
  }

  /// Two taps need no sum, and so fuse like any other map.
  Tensor blended() const {
    const Tensor fraction = compute(x_.context(), {to_.size}, [&](const Exprs& i) {
      // Beyond the ends both taps are one element, which may be infinite: neither weight may be 0.
      const Expr is_between = (0 <= below(i[0])) & (below(i[0]) < old_size_ - 1);
      return select(is_between, fraction_of(source(i[0]), x_.dtype()), 0.5);
    });
    return compute(x_.context(), shape_, [&](const Exprs& i) {
      const Expr first = below(i[to_.axis]);
      const Expr weight = fraction({i[to_.axis]});
      return element(i, first) * (1.0 - weight) + element(i, first + 1) * weight;
    });
  }

  Tensor filtered() const {
    Context& context = x_.context();
    const Ratio widening = stretch();
    const Expr reach =
        ceil_div(widening.numerator * resampling_.filter.radius(), max(widening.denominator, 1));
    Tensor weights = compute(context, {to_.size, 2 * reach}, [&](const Exprs& i) {
      const Expr step = i[1] + 1 - reach;
      const Expr offset = cast(DType::F64, step) - fraction_of(source(i[0]), DType::F64);
      const Expr weight = resampling_.filter.weight(offset / quotient(widening, DType::F64));
      if (!resampling_.exclude_outside) return weight;
      const Expr index = below(i[0]) + step;
      return select((0 <= index) & (index < old_size_), weight, 0.0);
    });
    if (resampling_.antialias || resampling_.exclude_outside) {
      weights = map(weights, sum(weights, {1}), std::divides<>());
    }
    weights = astype(weights, x_.dtype());
    return compute(context, shape_, [&](const Exprs& i) {
      return sum(context, {weights.dim(1)}, [&](const Exprs& tap) {
        const Expr value = element(i, below(i[to_.axis]) + tap[0] + 1 - reach);
        const Expr weight = weights({i[to_.axis], tap[0]});
        // Each position has as many taps as any needs, and a widened filter does not reach them
        // all.
        return (resampling_.antialias ? select(eq(weight, 0.0), 0.0, value) : value) * weight;
      });
    });
  }

  Tensor filled(Tensor y) const {
    return compute(x_.context(), shape_, [&](const Exprs& i) {
      const auto [top, bottom] = source(i[to_.axis]);
      return select((0 <= top) & (top <= (old_size_ - 1) * bottom), y(i),
                    ir::literal(y.dtype(), resampling_.fill));
    });
  }

  Tensor x_;
  ResizedAxis to_;
  Resampling resampling_;
  Expr old_size_;
  Shape shape_;
};

}  // namespace

Expr Filter::weight(Expr offset) const {
  const Expr d = abs(offset);
  if (method == Method::Linear) return max(1.0 - d, 0.0);
  // Keys' cubic, factored so that it is exactly 0 at whole distances.
  const Expr inner = (d - 1.0) * (((slope + 2) * d - 1.0) * d - 1.0);
  const Expr outer = slope * (d - 1.0) * (d - 2.0) * (d - 2.0);
  return select(d >= 2.0, same_type(d, 0), select(d <= 1.0, inner, outer));
}

DType real_type_for(DType dtype) {
  return dtype == DType::F32 || size_of(dtype) < 4 ? DType::F32 : DType::F64;
}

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

Ratio fixed_point(Expr value) {
  constexpr int64_t kOne = int64_t{1} << 24;
  const Expr units = cast(DType::I64, round(cast(DType::F64, value) * static_cast<double>(kOne)));
  return {cast(ir::kIndex, clamp(units, -ir::kLargestSize, ir::kLargestSize)), kOne};
}

Tensor resize(Tensor x, const std::vector<ResizedAxis>& axes, const Resampling& resampling) {
  const bool interpolates = !resampling.filter.is_nearest();
  if (interpolates) require_type(x, Elements::Number);
  Tensor y = interpolates ? astype(x, real_type_for(x.dtype())) : x;
  for (const ResizedAxis& to : axes) {
    if (!changes_nothing(y, to)) y = Resizer(y, to, resampling).result();
  }
  if (interpolates && !is_float(x.dtype())) y = map(y, ir::round);
  return astype(y, x.dtype());
}

}  // namespace plait::ops
