// The builder's operators: each unwraps its handles, and calls one or two of src/ops.
#include "base/error.hpp"
#include "frontend/builder/state.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/movement.hpp"
#include "ops/resample.hpp"
#include "ops/window.hpp"

namespace plait::build {
namespace {

int choice_of(std::string_view given, std::initializer_list<std::string_view> names,
              std::string_view role) {
  const int position = position_of(names, given);
  if (position < 0)
    fail<ModelError>("{} is {}, and must be one of {}", role, quote(given),
                     join(names, ", ", quote));
  return position;
}

State& state_of(const Tensors& operands) {
  if (operands.empty()) fail<ModelError>("expected at least one tensor");
  return State::of(operands[0]);
}

/// Applies an operator to `x` and further handles. What is not a handle, the operator captures.
template <class Operator, class... Handles>
Tensor lifted(Operator op, const Tensor& x, const Handles&... others) {
  State& state = State::of(x);
  return state.wrap(op(state(x), state(others)...));
}

ops::Update update_named(std::string_view name) {
  return static_cast<ops::Update>(
      choice_of(name, {"replace", "add", "mul", "min", "max", "mean"}, "the update"));
}

ir::Tensor counted(ir::Tensor x) {
  return x.dtype() == DType::Bool ? ops::astype(x, DType::I64) : x;
}

ir::Tensor shaped(ir::Tensor reduced, const Ints& axes, bool keepdims) {
  return keepdims || axes.empty() ? reduced : ops::squeeze(reduced, axes);
}

/// The scale and the bias may be undefined.
ir::Tensor affine(ir::Tensor x, ir::Tensor scale, ir::Tensor bias) {
  if (scale.defined()) return ops::scale_and_shift(x, scale, bias);
  if (!bias.defined()) return x;
  ops::require_broadcasts_to(bias, x.shape(), "the bias");
  return ops::map(x, bias, std::plus<>());
}

ir::Tensor per_channel(ir::Tensor vector, ir::Tensor x, std::string_view role) {
  return vector.defined() ? ops::per_channel(vector, x, role) : vector;
}

ir::Tensor with_bias(ir::Tensor y, ir::Tensor bias) {
  return affine(y, {}, per_channel(bias, y, "the bias"));
}

ops::Window window_for(const Tensor& x, const ir::Shape& size, const Window& window) {
  const State& state = State::of(x);
  ops::require_min_rank(state(x), 3);
  const size_t rank = x.rank() - 2;
  const auto steps = [&](const Ints& given) { return given.empty() ? Ints(rank, 1) : given; };
  const auto pads = [&](const Shape& given) {
    return given.empty() ? ir::Exprs(rank, 0) : state(given);
  };
  return {.size = size,
          .strides = steps(window.strides),
          .dilations = steps(window.dilations),
          .padding = {pads(window.before), pads(window.after)},
          .overhang = window.ceil_mode};
}

ir::Shape taps_in(ir::Tensor weights) {
  ops::require_min_rank(weights, 3, "the weights");
  return ops::drop(weights.shape(), 2);
}

}  // namespace

Tensor elementwise(std::string_view function, const std::vector<Operand>& operands) {
  Tensors tensors;
  for (const Operand& operand : operands) {
    if (const auto* tensor = std::get_if<Tensor>(&operand.value)) tensors.push_back(*tensor);
  }
  State& state = state_of(tensors);
  const bool only_chooses = function == "select" && tensors.size() == 1;
  const DType beside = only_chooses && !std::holds_alternative<bool>(operands.back().value)
                           ? DType::I64
                           : tensors.back().dtype();
  return state.wrap(ops::map(state(tensors), [&](const ir::Exprs& elements) {
    size_t next = 0;
    return text::apply_named(function, mapped(operands,
                                              [&](const Operand& operand) {
                                                return std::holds_alternative<Tensor>(operand.value)
                                                           ? text::Operand{elements[next++]}
                                                           : state.scalar(operand, beside);
                                              }))
        .expr;
  }));
}

Tensor astype(const Tensor& x, DType dtype) {
  return lifted([&](ir::Tensor t) { return ops::astype(t, dtype); }, x);
}

// Rearranging.

Tensor reshape(const Tensor& x, const Shape& shape) { return lifted(ops::reshape, x, shape); }
Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  return lifted(ops::broadcast_to, x, shape);
}
Tensor tile(const Tensor& x, const Shape& repeats) { return lifted(ops::tile, x, repeats); }
Tensor triu(const Tensor& x, const Size& diagonal) { return lifted(ops::triu, x, diagonal); }
Tensor tril(const Tensor& x, const Size& diagonal) { return lifted(ops::tril, x, diagonal); }

Tensor transpose(const Tensor& x, const Ints& order) {
  const std::vector<int> axes = ops::normalize_axes(order, x.rank());
  return lifted([&](ir::Tensor t) { return ops::transpose(t, {axes.begin(), axes.end()}); }, x);
}

Tensor squeeze(const Tensor& x, const Ints& axes) {
  return lifted([&](ir::Tensor t) { return ops::squeeze(t, axes); }, x);
}

Tensor expand_dims(const Tensor& x, const Ints& axes) {
  return lifted([&](ir::Tensor t) { return ops::expand_dims(t, axes); }, x);
}

Tensor concatenate(const Tensors& parts, int64_t axis) {
  State& state = state_of(parts);
  return state.wrap(ops::concatenate(state(parts), axis));
}

Tensor stack(const Tensors& parts, int64_t axis) {
  State& state = state_of(parts);
  return state.wrap(ops::stack(state(parts), axis));
}

Tensors split(const Tensor& x, const Shape& sizes, int64_t axis) {
  State& state = State::of(x);
  return mapped(ops::split(state(x), state(sizes), axis),
                [&](ir::Tensor part) { return state.wrap(part); });
}

Tensor slice(const Tensor& x, int64_t axis, const std::optional<Size>& start,
             const std::optional<Size>& stop, int64_t step) {
  const Size first = start.value_or(step > 0 ? 0 : -1);
  const Size last = stop.value_or(step > 0 ? INT64_MAX : INT64_MIN);
  return lifted([&](ir::Tensor t, ir::Expr from,
                    ir::Expr to) { return ops::slice(t, {{axis, from, to, step}}); },
                x, first, last);
}

Tensor pad(const Tensor& x, const Shape& before, const Shape& after, std::string_view mode,
           const Operand& fill) {
  State& state = State::of(x);
  if (std::ssize(before) != x.rank() || std::ssize(after) != x.rank())
    fail<ModelError>("{} needs two pads for each of its {} axes", x.text(), x.rank());
  const ops::Padding padding{state(before), state(after)};
  const int border = choice_of(mode, {"edge", "reflect", "wrap", "constant"}, "the mode");
  if (mode != "constant")
    return state.wrap(ops::pad(state(x), padding, static_cast<ops::Border>(border)));
  const ir::Expr value =
      text::apply_named(name_of(x.dtype()), {state.scalar(fill, x.dtype())}).expr;
  return state.wrap(ops::pad(state(x), padding, value));
}

// Indexing.

Tensor take(const Tensor& x, const Tensor& indices, int64_t axis) {
  return lifted([&](ir::Tensor t, ir::Tensor at) { return ops::take(t, at, axis); }, x, indices);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis) {
  return lifted([&](ir::Tensor t, ir::Tensor at) { return ops::take_along_axis(t, at, axis); }, x,
                indices);
}

Tensor gather_nd(const Tensor& x, const Tensor& indices) {
  return lifted([](ir::Tensor t, ir::Tensor at) { return ops::gather_nd(t, at, 0); }, x, indices);
}

Tensor put_along_axis(const Tensor& x, const Tensor& indices, const Tensor& values, int64_t axis,
                      std::string_view update) {
  State& state = State::of(x);
  return state.wrap(
      ops::put_along_axis(state(x), state(indices), state(values), axis, update_named(update)));
}

Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& values,
                  std::string_view update) {
  State& state = State::of(x);
  return state.wrap(ops::scatter_nd(state(x), state(indices), state(values), update_named(update)));
}

Tensor nonzero(const Tensor& x) { return lifted(ops::nonzero, x); }

Tensor compress(const Tensor& condition, const Tensor& x, int64_t axis) {
  return lifted([&](ir::Tensor t, ir::Tensor kept) { return ops::compress(t, kept, axis); }, x,
                condition);
}

Tensors top_k(const Tensor& x, const Size& count, int64_t axis, bool largest) {
  State& state = State::of(x);
  const ops::Top top = ops::top_k(state(x), state(count), axis, largest);
  return {state.wrap(top.values), state.wrap(top.indices)};
}

// Reductions.

Tensor reduce(std::string_view by, const Tensor& x, const Ints& axes, bool keepdims) {
  choice_of(by, {"sum", "prod", "min", "max", "mean", "any", "all", "logsumexp"}, "the reduction");
  const auto reduced = [&](ir::Tensor t) {
    if (by == "sum" || by == "prod")
      return ops::reduce(counted(t), by == "sum" ? ir::Op::Add : ir::Op::Mul, axes);
    if (by == "any" || by == "all") t = ops::astype(t, DType::Bool);
    if (by != "mean" && by != "logsumexp")
      return ops::reduce(t, by == "min" || by == "all" ? ir::Op::Min : ir::Op::Max, axes);
    ops::require_type(t, ops::Elements::Float);
    return by == "mean" ? ops::mean(t, axes) : ops::logsumexp(t, axes);
  };
  return lifted([&](ir::Tensor t) { return shaped(reduced(t), axes, keepdims); }, x);
}

Tensor argmin(const Tensor& x, int64_t axis, bool keepdims) {
  return lifted(
      [&](ir::Tensor t) {
        return shaped(ops::argmin(counted(t), axis, ops::Tie::First), {axis}, keepdims);
      },
      x);
}

Tensor argmax(const Tensor& x, int64_t axis, bool keepdims) {
  return lifted(
      [&](ir::Tensor t) {
        return shaped(ops::argmax(counted(t), axis, ops::Tie::First), {axis}, keepdims);
      },
      x);
}

Tensor cumsum(const Tensor& x, int64_t axis) {
  return lifted([&](ir::Tensor t) { return ops::accumulate(counted(t), ir::Op::Add, {axis}); }, x);
}

Tensor cumprod(const Tensor& x, int64_t axis) {
  return lifted([&](ir::Tensor t) { return ops::accumulate(counted(t), ir::Op::Mul, {axis}); }, x);
}

// Contractions and layers.

Tensor matmul(const Tensor& a, const Tensor& b) { return lifted(ops::matmul, a, b); }

Tensor einsum(std::string_view equation, const Tensors& operands) {
  State& state = state_of(operands);
  return state.wrap(ops::einsum(equation, state(operands)));
}

Tensor softmax(const Tensor& x, int64_t axis) {
  return lifted([&](ir::Tensor t) { return ops::softmax(t, {axis}); }, x);
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  return lifted([&](ir::Tensor t) { return ops::log_softmax(t, {axis}); }, x);
}

Tensor layer_norm(const Tensor& x, const Ints& axes, const MaybeTensor& scale,
                  const MaybeTensor& bias, double epsilon) {
  State& state = State::of(x);
  return state.wrap(
      affine(ops::standardize(state(x), axes, epsilon).value, state(scale), state(bias)));
}

Tensor rms_norm(const Tensor& x, const Ints& axes, const MaybeTensor& scale, double epsilon) {
  State& state = State::of(x);
  return state.wrap(affine(ops::rms_normalize(state(x), axes, epsilon), state(scale), {}));
}

Tensor group_norm(const Tensor& x, const Size& groups, const MaybeTensor& scale,
                  const MaybeTensor& bias, double epsilon) {
  State& state = State::of(x);
  const ir::Tensor y = ops::group_normalize(state(x), state(groups), epsilon);
  return state.wrap(affine(y, per_channel(state(scale), y, "the scale"),
                           per_channel(state(bias), y, "the bias")));
}

Tensor batch_norm(const Tensor& x, const Tensor& mean, const Tensor& variance,
                  const MaybeTensor& scale, const MaybeTensor& bias, double epsilon) {
  State& state = State::of(x);
  const ir::Tensor gain =
      scale ? state(scale)
            : ops::full(state.context(), state(mean).shape(), ir::literal(x.dtype(), 1));
  return state.wrap(
      ops::batch_norm(state(x), state(mean), state(variance), gain, state(bias), epsilon));
}

Tensor conv(const Tensor& x, const Tensor& weights, const MaybeTensor& bias, const Window& window,
            int64_t groups) {
  State& state = State::of(x);
  const ops::Window sliding = window_for(x, taps_in(state(weights)), window);
  return state.wrap(with_bias(ops::conv(state(x), state(weights), sliding, groups), state(bias)));
}

Tensor conv_transpose(const Tensor& x, const Tensor& weights, const MaybeTensor& bias,
                      const Window& window, int64_t groups, const Shape& extra) {
  State& state = State::of(x);
  const ops::Window sliding = window_for(x, taps_in(state(weights)), window);
  const ir::Exprs longer = extra.empty() ? ir::Exprs(x.rank() - 2, 0) : state(extra);
  return state.wrap(with_bias(
      ops::conv_transpose(state(x), state(weights), sliding, groups, longer, {}), state(bias)));
}

Tensor max_pool(const Tensor& x, const Shape& size, const Window& window) {
  return lifted(
      [&](ir::Tensor t, const ir::Shape& taps) {
        return ops::max_pool(t, window_for(x, taps, window));
      },
      x, size);
}

Tensor average_pool(const Tensor& x, const Shape& size, const Window& window, bool count_padding) {
  State& state = State::of(x);
  return state.wrap(ops::average_pool(state(x), window_for(x, state(size), window), count_padding));
}

Tensor resize(const Tensor& x, const Shape& size, std::string_view mode, bool align_corners) {
  using enum ops::Resampling::Align;
  State& state = State::of(x);
  if (std::ssize(size) + 2 != x.rank())
    fail<ModelError>("{} needs a size for each axis after the first two, but has {}", x.text(),
                     size.size());
  constexpr ops::Method kMethods[] = {ops::Method::Floor, ops::Method::Linear, ops::Method::Cubic};
  ops::Resampling how{
      .filter = {kMethods[choice_of(mode, {"nearest", "linear", "cubic"}, "the mode")]}};
  how.align = align_corners ? Corners : how.filter.is_nearest() ? Firsts : Edges;
  std::vector<ops::ResizedAxis> axes;
  for (int axis = 2; axis < x.rank(); ++axis) {
    const ir::Expr wanted = simplify(state(size[axis - 2]));
    axes.push_back({axis, wanted, {wanted, simplify(state(x).dim(axis))}});
  }
  return state.wrap(ops::resize(state(x), axes, how));
}

Tensor attention(const Tensor& q, const Tensor& k, const Tensor& v, const MaybeTensor& mask,
                 bool is_causal, std::optional<double> scale) {
  State& state = State::of(q);
  ops::AttentionOptions options{.mask = state(mask), .look_ahead = is_causal ? 0 : -1};
  if (scale) options.scale = *scale;
  return state.wrap(ops::attention(state(q), state(k), state(v), options).result);
}

}  // namespace plait::build
