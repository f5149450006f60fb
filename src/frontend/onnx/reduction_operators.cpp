// Reductions, scans, softmax and the normalisations.
#include <functional>

#include "base/error.hpp"
#include "frontend/onnx/operators.hpp"
#include "ops/indexed.hpp"
#include "ops/scalar.hpp"

namespace plait::onnx {
namespace {

using ir::Op;
using ops::axis_range;

using Reducer = Tensor (*)(Tensor, const Ints&);

/// The axes became an input in opset `kSince`.
template <Reducer kReduce, int kSince = 18>
Results reduction(Node& node) {
  const Tensor x = node.input(0);
  Ints axes = node.fixed_since(kSince, 1, "axes");
  if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
  const Tensor result = kReduce(x, axes);
  return node.flag("keepdims", true) ? result : ops::squeeze(result, axes);
}

template <Op kOp>
Tensor fold(Tensor x, const Ints& axes) {
  return ops::reduce(x, kOp, axes);
}

/// Lets a function of floats take integers too.
template <Reducer kReduce>
Tensor in_floats(Tensor x, const Ints& axes) {
  ops::require_type(x, Elements::Number);
  return ops::astype(kReduce(is_float(x.dtype()) ? x : ops::astype(x, DType::F64), axes),
                     x.dtype());
}

Tensor sum_of_magnitudes(Tensor x, const Ints& axes) {
  ops::require_type(x, Elements::Number);
  return ops::sum(ops::map(x, ir::abs), axes);
}

Tensor sum_of_squares(Tensor x, const Ints& axes) {
  ops::require_type(x, Elements::Number);
  return ops::sum(ops::map(x, [](Expr value) { return value * value; }), axes);
}

Tensor length(Tensor x, const Ints& axes) { return ops::map(sum_of_squares(x, axes), ir::sqrt); }

Tensor log_sum(Tensor x, const Ints& axes) { return ops::map(ops::sum(x, axes), ir::log); }

template <Tensor (*kFind)(Tensor, int64_t, ops::Tie)>
Results arg_extreme(Node& node) {
  const int64_t axis = node.integer("axis", 0);
  const ops::Tie tie = node.flag("select_last_index") ? ops::Tie::Last : ops::Tie::First;
  const Tensor result = kFind(node.input(0), axis, tie);
  return node.flag("keepdims", true) ? result : ops::squeeze(result, {axis});
}

template <Op kOp>
Results accumulate(Node& node) {
  ops::item(node.input(1), "the axis");
  const ops::Scan scan{node.fixed(1, "the axis")[0], node.flag("exclusive"), node.flag("reverse")};
  return ops::accumulate(node.input(0), kOp, scan);
}

template <Reducer kReduce>
Results global_pool(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  ops::require_min_rank(x, 2);
  return kReduce(x, axis_range(2, x.rank()));
}

/// The attribute `axis` and all the axes after it.
Ints trailing_axes(Node& node, Tensor x, int64_t fallback) {
  return axis_range(ops::normalize_axis(node.integer("axis", fallback), x.rank()), x.rank());
}

template <Reducer kNormalize>
Results softmax(Node& node) {
  const Tensor x = node.input(0);
  return kNormalize(x,
                    node.opset() < 13 ? trailing_axes(node, x, 1) : Ints{node.integer("axis", -1)});
}

double epsilon_of(Node& node) { return node.real("epsilon", 1e-5F); }

/// The input, in the stash type if that is the wider.
Tensor widened_input(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  return stash_type_of(node) == DType::F64 ? ops::astype(x, DType::F64) : x;
}

Results layer_norm(Node& node) {
  const Tensor x = widened_input(node);
  const auto standardize = [&](Tensor t) {
    return ops::standardize(t, trailing_axes(node, x, -1), epsilon_of(node));
  };
  const Tensor value = ops::astype(standardize(x).value, node.input(0).dtype());
  // A cast of narrow statistics would round them on the way.
  const auto parts = standardize(ops::in_accumulator_type(x));
  return Tensors{ops::scale_and_shift(value, node.input(1), node.optional_input(2)),
                 ops::astype(parts.mean, stash_type_of(node)),
                 ops::astype(parts.inverse_deviation, stash_type_of(node))};
}

Results rms_norm(Node& node) {
  const Tensor x = widened_input(node);
  const Tensor scale = node.input(1, Elements::Float);
  const Tensor value = ops::rms_normalize(x, trailing_axes(node, x, -1), epsilon_of(node));
  return ops::scale_and_shift(ops::astype(value, scale.dtype()), scale, {});
}

Tensor scale_channels(Tensor x, Tensor scale, Tensor bias) {
  const Tensor factors = ops::per_channel(scale, x, "the scale");
  return ops::scale_and_shift(x, factors, ops::per_channel(bias, x, "the bias"));
}

Results instance_norm(Node& node) {
  const Tensors in{node.input(0), node.input(1), node.input(2)};
  const Tensor value = ops::standardize(in[0], axis_range(2, in[0].rank()), epsilon_of(node)).value;
  return scale_channels(value, in[1], in[2]);
}

Results group_norm(Node& node) {
  const Tensor x = widened_input(node);
  const int64_t groups = node.integer("num_groups");
  const Tensor value =
      ops::astype(ops::group_normalize(x, groups, epsilon_of(node)), node.input(0).dtype());
  const auto for_channels = [&](Tensor vector) {
    if (node.opset() >= 21) return vector;
    ops::require_shape(vector, {groups}, "before opset 21, each of the scale and the bias");
    return ops::compute(node.context(), {x.dim(1)},
                        [&](const Exprs& i) { return vector({i[0] / (x.dim(1) / groups)}); });
  };
  const Tensor scale = for_channels(node.input(1));
  return scale_channels(value, scale, for_channels(node.input(2)));
}

Results lp_norm(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail<ModelError>("`p` is {}, and must be 1 or 2", p);
  const Tensor norm = (p == 1 ? sum_of_magnitudes : length)(x, {node.integer("axis", -1)});
  // To compare a narrow norm itself would round it, and it may be beyond its type.
  return ops::map(x, norm, [](Expr a, Expr b) { return select(eq(min(b, 1.0), 0), 0.0, a / b); });
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ReduceSum", reduction<ops::sum, 13>},
      {"ReduceProd", reduction<fold<Op::Mul>>},
      {"ReduceMin", reduction<fold<Op::Min>>},
      {"ReduceMax", reduction<fold<Op::Max>>},
      {"ReduceMean", reduction<ops::mean>},
      {"ReduceL1", reduction<sum_of_magnitudes>},
      {"ReduceL2", reduction<in_floats<length>>},
      {"ReduceSumSquare", reduction<sum_of_squares>},
      {"ReduceLogSum", reduction<in_floats<log_sum>>},
      {"ReduceLogSumExp", reduction<in_floats<ops::logsumexp>>},
      {"ArgMax", arg_extreme<ops::argmax>},
      {"ArgMin", arg_extreme<ops::argmin>},
      {"CumSum", accumulate<Op::Add>},
      {"CumProd", accumulate<Op::Mul>},
      {"GlobalAveragePool", global_pool<ops::mean>},
      {"GlobalMaxPool", global_pool<fold<Op::Max>>},

      {"Softmax", softmax<ops::softmax>},
      {"LogSoftmax", softmax<ops::log_softmax>},
      {"LayerNormalization", layer_norm},
      {"RMSNormalization", rms_norm},
      {"InstanceNormalization", instance_norm},
      {"GroupNormalization", group_norm},
      {"LpNormalization", lp_norm},
  };
}

}  // namespace plait::onnx
