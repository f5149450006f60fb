// Softmax and the normalisations, each in its numerically stable form.
#include <algorithm>
#include <array>

#include "base/narrow.hpp"
#include "ops/ops.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

Tensor inverse_root_mean_square(Tensor x, const Ints& axes, double epsilon) {
  const Tensor squares = map(x, [](Expr value) { return value * value; });
  return map(mean(squares, axes), [&](Expr value) { return 1.0 / sqrt(value + epsilon); });
}

}  // namespace

Tensor softmax(Tensor x, const Ints& axes) {
  require_type(x, Elements::Float);
  const Tensor top = reduce(x, Op::Max, axes);
  const Tensor powers = map(x, top, [](Expr a, Expr b) { return exp(a - b); });
  return map(powers, sum(powers, axes), std::divides<>());
}

Tensor log_softmax(Tensor x, const Ints& axes) {
  require_type(x, Elements::Float);
  const Tensor top = reduce(x, Op::Max, axes);
  const Tensor shifted = map(x, top, std::minus<>());
  // The largest terms are exactly 1. Counting them apart keeps the small ones from rounding away.
  const Tensor ones = map(x, top, [](Expr a, Expr b) { return same_type(a, eq(a, b)); });
  const Tensor others =
      map(x, top, [](Expr a, Expr b) { return select(eq(a, b), a - b, exp(a - b)); });
  const Tensor count = sum(ones, axes);
  const Tensor log_total =
      map(count, sum(others, axes), [](Expr a, Expr b) { return log1p((a - 1.0) + b); });
  return map(shifted, log_total, std::minus<>());
}

Standardized standardize(Tensor x, const Ints& axes, double epsilon) {
  require_type(x, Elements::Float);
  const Tensor centre = mean(x, axes);
  const Tensor centred = map(x, centre, std::minus<>());
  const Tensor factor = inverse_root_mean_square(centred, axes, epsilon);
  return {map(centred, factor, std::multiplies<>()), centre, factor};
}

Tensor rms_normalize(Tensor x, const Ints& axes, double epsilon) {
  require_type(x, Elements::Float);
  return map(x, inverse_root_mean_square(x, axes, epsilon), std::multiplies<>());
}

Tensor group_normalize(Tensor x, Expr groups, double epsilon) {
  require_min_rank(x, 2);
  const Expr size = divide_evenly(x.context(), x.dim(1), groups, "the number of channels");
  const Tensor grouped = reshape(x, joined({x.dim(0), groups, size}, drop(x.shape(), 2)));
  return reshape(standardize(grouped, axis_range(2, grouped.rank()), epsilon).value, x.shape());
}

Tensor batch_norm(Tensor x, Tensor mean, Tensor variance, Tensor scale, Tensor bias,
                  double epsilon) {
  require_type(x, Elements::Float);
  const auto is_other = [&](Tensor t) { return t.defined() && t.dtype() != x.dtype(); };
  if (is_narrow(x.dtype()) &&
      std::ranges::any_of(std::array{mean, variance, scale, bias}, is_other)) {
    // Wider statistics might not survive being rounded to the type of `x`.
    return astype(batch_norm(astype(x, DType::F32), mean, variance, scale, bias, epsilon),
                  x.dtype());
  }
  const auto spread = [&](Tensor vector, std::string_view role) {
    require_type(vector, Elements::Float, role);
    return per_channel(astype(vector, x.dtype()), x, role);
  };
  const Tensor gain = spread(scale, "the scale");
  const Tensor factor = map(gain, spread(variance, "the variance"),
                            [&](Expr a, Expr b) { return a / sqrt(b + epsilon); });
  const Tensor centred = map(x, spread(mean, "the mean"), std::minus<>());
  return scale_and_shift(centred, factor, bias.defined() ? spread(bias, "the bias") : bias);
}

Tensor scale_and_shift(Tensor x, Tensor scale, Tensor bias) {
  require_broadcasts_to(scale, x.shape(), "the scale");
  const Tensor scaled = map(x, scale, std::multiplies<>());
  if (!bias.defined()) return scaled;
  require_broadcasts_to(bias, x.shape(), "the bias");
  return map(scaled, bias, std::plus<>());
}

Tensor per_channel(Tensor vector, Tensor x, std::string_view role) {
  require_min_rank(x, 2);
  require_shape(vector, {x.dim(1)}, role);
  return expand_dims(vector, axis_range(1, x.rank() - 1));
}

}  // namespace plait::ops
