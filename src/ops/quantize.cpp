#include "ops/quantize.hpp"

#include "base/error.hpp"
#include "ir/contraction.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::Op;

constexpr std::string_view kParameter = "each scale and zero point";

bool is_single(Tensor x) { return product(shape_of(x)).integer() == 1; }

/// The codes less their zero point: in i32 if both are integers, else in f32.
Tensor centred(const Quantized& x) {
  const bool is_real =
      is_float(x.codes.dtype()) || (x.zero_point.defined() && is_float(x.zero_point.dtype()));
  const DType wide = is_real ? DType::F32 : DType::I32;
  if (!x.zero_point.defined()) return astype(x.codes, wide);
  return map({x.codes, x.zero_point},
             [&](const Exprs& e) { return cast(wide, e[0]) - cast(wide, e[1]); });
}

Tensor times(Tensor a, Tensor b) {
  return map(astype(a, DType::F32), astype(b, DType::F32), std::multiplies<>());
}

/// The code that lies `steps` scales from the zero point.
Expr code_at(Expr steps, Expr zero_point, const Grid& grid) {
  if (is_integer(grid.dtype)) steps = round(steps);
  if (zero_point.defined()) steps = steps + same_type(steps, zero_point);
  return convert(grid.dtype, steps, grid.saturate || is_integer(grid.dtype));
}

Tensor codes_at(Tensor steps, const Grid& grid) {
  if (!grid.zero_point.defined()) return map(steps, [&](Expr e) { return code_at(e, {}, grid); });
  return map({steps, grid.zero_point}, [&](const Exprs& e) { return code_at(e[0], e[1], grid); });
}

/// `kept` and `summed` are the last two axes, in either order.
Tensor per_line(Tensor parameter, Tensor x, int kept, int summed) {
  if (!parameter.defined() || is_single(parameter) || x.rank() < 2) return per_tensor(parameter);
  if (parameter.rank() == 1) return per_slice(parameter, x, kept);
  require_broadcasts_to(parameter, replaced(x.shape(), x.rank() + summed, 1), kParameter);
  return parameter;
}

}  // namespace

Tensor dequantize(const Quantized& x) { return times(centred(x), x.scale); }

Tensor quantize(Tensor x, const Grid& grid, DType precision) {
  const DType wide = precision == DType::F64 ? DType::F64 : DType::F32;
  const auto rounded = [&](Expr value) { return cast(wide, cast(precision, value)); };
  const auto quotient = [&](const Exprs& e) { return rounded(rounded(e[0]) / rounded(e[1])); };
  return codes_at(map({x, grid.scale}, quotient), grid);
}

Tensor requantize(const Quantized& x, const Grid& grid) {
  const Tensor ratio =
      map(astype(x.scale, DType::F32), astype(grid.scale, DType::F32), std::divides<>());
  return codes_at(times(centred(x), ratio), grid);
}

Tensor may_quantize(Tensor x, int64_t block) {
  const Tensor copy = ir::define(x.context(), x.shape(), x);
  copy.method() = std::make_shared<ir::Method>(ir::Method{.may_quantize_by = block});
  return copy;
}

Quantized quantize_to_range(Tensor x) {
  require_type(x, Elements::Float);
  const Tensor wide = astype(x, DType::F32);
  const auto extreme = [&](Op op) {
    return reshape(reduce(wide, op, axis_range(0, x.rank())), {});
  };
  const Tensor low = map(extreme(Op::Min), [](Expr e) { return min(e, 0.0); });
  const Tensor high = map(extreme(Op::Max), [](Expr e) { return max(e, 0.0); });
  Grid grid;
  grid.scale = map(
      low, high, [](Expr a, Expr b) { return select(eq(a, b), same_type(a, 1), (b - a) / 255.0); });
  grid.zero_point = quantize(map(low, [](Expr e) { return -e; }), grid);
  return {quantize(wide, grid), grid.scale, grid.zero_point};
}

Quantized matmul(const Quantized& a, const Quantized& b) {
  Tensor left = centred(a);
  Tensor right = centred(b);
  if (left.dtype() != right.dtype()) {
    left = astype(left, DType::F32);
    right = astype(right, DType::F32);
  }
  Quantized result{matmul(left, right), {}, {}};
  if (!a.scale.defined()) return result;
  result.scale = times(a.scale, b.scale);
  require_broadcasts_to(result.scale, result.codes.shape(), "the product of the scales");
  return result;
}

Quantized conv(const Quantized& x, const Quantized& weights, const Window& window, int64_t groups) {
  Quantized result{conv(centred(x), centred(weights), window, groups), {}, {}};
  if (!x.scale.defined()) return result;
  // The output channels are the weights' first axis, and the result's second.
  const Tensor scale = times(x.scale, weights.scale);
  result.scale = scale.rank() == 0 ? scale : squeeze(scale, {1});
  return result;
}

Tensor per_tensor(Tensor parameter) {
  if (!parameter.defined()) return parameter;
  item(parameter, kParameter);
  return reshape(parameter, {});
}

Tensor per_slice(Tensor parameter, Tensor x, int64_t along) {
  if (!parameter.defined() || is_single(parameter)) return per_tensor(parameter);
  const int axis = normalize_axis(along, x.rank());
  require_shape(parameter, {x.dim(axis)}, kParameter);
  return expand_dims(parameter, axis_range(1, x.rank() - axis));
}

Tensor per_block(Tensor parameter, Tensor x, int64_t along, int64_t block) {
  if (block < 1 || block > ir::kLargestSize) {
    fail<ModelError>("the block size is {}, and must be from 1 to 2^48", block);
  }
  if (!parameter.defined()) return parameter;
  const int axis = normalize_axis(along, x.rank());
  require_shape(parameter, replaced(x.shape(), axis, ceil_div(x.dim(axis), block)),
                fmt::format("for blocks of {}, {}", block, kParameter));
  return compute(x.context(), x.shape(),
                 [&](const Exprs& i) { return parameter(replaced(i, axis, i[axis] / block)); });
}

Tensor per_row(Tensor parameter, Tensor x) { return per_line(parameter, x, -2, -1); }

Tensor per_column(Tensor parameter, Tensor x) { return per_line(parameter, x, -1, -2); }

}  // namespace plait::ops
