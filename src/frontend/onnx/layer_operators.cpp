// Matrix products, convolution, pooling, and normalising by neighbours or batches.
#include <cmath>
#include <functional>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/window_attributes.hpp"
#include "ops/resample.hpp"
#include "ops/scalar.hpp"
#include "ops/subscripts.hpp"
#include "ops/window.hpp"

namespace plait::onnx {
namespace {

Results matmul(Node& node) {
  const Tensor a = node.input(0);
  return ops::matmul(a, node.input(1));
}

Tensor times(Tensor x, double factor) {
  if (factor == 1) return x;
  if (!is_float(x.dtype()) && factor != std::trunc(factor)) {
    fail<UnsupportedError>("integers can be scaled only by whole numbers, not by {}", factor);
  }
  return ops::map(x, [&](Expr value) { return value * ops::same_type(value, factor); });
}

Results gemm(Node& node) {
  const Tensor a = node.input(0);
  const Tensor b = node.input(1);
  if (node.opset() < 29) ops::require_rank(a, 2, "A");
  ops::require_rank(b, 2, "B");
  const Tensor left = transposed_if(node, "transA", a);
  const Tensor right = transposed_if(node, "transB", b);
  const Tensor product = times(ops::matmul(left, right), node.real("alpha", 1));
  const Tensor c = node.optional_input(2);
  const double beta = node.real("beta", 1);
  if (!c.defined()) return product;
  ops::require_same_type({a, c});
  ops::require_broadcasts_to(c, product.shape(), "C");
  return beta == 0 ? product : ops::map(product, times(c, beta), std::plus<>());
}

Results einsum(Node& node) {
  const Tensors operands = node.inputs();
  return ops::einsum(node.text("equation"), operands);
}

Results grouped_matmul(Node& node) {
  const Tensor x = node.input(0, Elements::Number);
  const Tensor given = node.input(1);
  ops::require_same_type({x, given});
  ops::require_rank(x, 2);
  ops::require_rank(given, 3, "the weights");
  const Tensor weights = transposed_if(node, "transB", given);
  ops::require_shape(weights, ops::replaced(weights.shape(), 1, x.dim(1)),
                     "the weights, as [G, K, N],");
  const Tensor groups = ops::checked_subscripts(node.input(2), weights.dim(0), "group");
  ops::require_rank(groups, 2, "the group indices");
  ops::require_shape(groups, {x.dim(0), groups.dim(1)}, "the group indices");
  const Tensor y =
      ops::compute(node.context(), {x.dim(0), groups.dim(1), weights.dim(2)}, [&](const Exprs& i) {
        const Expr group = cast(ir::kIndex, groups(ops::take(i, 2)));
        return sum(node.context(), {x.dim(1)},
                   [&](const Exprs& k) { return x({i[0], k[0]}) * weights({group, k[0], i[2]}); });
      });
  if (!node.has_input(3)) return y;
  ops::require_shape(node.input(3), {weights.dim(0), weights.dim(2)}, "the bias");
  return ops::map(y, ops::take(node.input(3), groups, 0), std::plus<>());
}

Tensor with_bias(Tensor y, Tensor bias) {
  if (!bias.defined()) return y;
  return ops::map(y, ops::per_channel(bias, y, "the bias"), std::plus<>());
}

Results conv(Node& node) {
  const Tensor x = node.input(0);
  const Tensor weights = node.input(1);
  const ops::Window window = conv_window(node, weights);
  const Tensor y = ops::conv(x, weights, window, node.integer("group", 1));
  return with_bias(y, node.optional_input(2));
}

Results conv_transpose(Node& node) {
  const Tensor x = node.input(0);
  const Tensor weights = node.input(1);
  const ops::Window window = conv_window(node, weights);
  const Ints extra = node.integers("output_padding", Ints(window.size.size(), 0));
  Ints size = node.integers("output_shape", Ints());
  // Some exporters include the batch and the channels.
  if (std::ssize(size) == weights.rank()) size.erase(size.begin(), size.begin() + 2);
  const Tensor y = ops::conv_transpose(x, weights, window, node.integer("group", 1),
                                       {extra.begin(), extra.end()}, {size.begin(), size.end()});
  return with_bias(y, node.optional_input(2));
}

Results deform_conv(Node& node) {
  const Tensor x = node.input(0);
  const Tensor weights = node.input(1);
  const ops::Window window = conv_window(node, weights);
  const ops::Deformation deformation{node.input(2), node.optional_input(4),
                                     node.integer("offset_group", 1)};
  const Tensor y = ops::deformable_conv(x, weights, window, node.integer("group", 1), deformation);
  return with_bias(y, node.optional_input(3));
}

Results col2im(Node& node) {
  const Tensor blocks = node.input(0);
  const Shape image = node.counts(1, "the image's shape");
  return ops::fold_blocks(blocks, image, window_of(node, node.counts(2, "the block's shape")));
}

Results causal_conv(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  const Tensor weights = node.input(1);
  ops::require_rank(x, 3);
  ops::require_rank(weights, 3, "the weights");
  ops::require_same_type({x, weights});
  ops::require_shape(weights, {x.dim(1), 1, weights.dim(2)}, "the weights");
  const int64_t dilation = node.integer("dilation", 1);
  const Expr taps = weights.dim(2);
  ops::validate_window(
      x, {.size = {taps}, .strides = {1}, .dilations = {dilation}, .padding = {{0}, {0}}});
  const Expr history = (taps - 1) * dilation;
  const Shape state = ops::replaced(x.shape(), 2, history);
  const Tensor past = node.has_input(3)
                          ? node.input(3)
                          : ops::full(node.context(), state, ir::literal(x.dtype(), 0));
  ops::require_shape(past, state, "the past state");
  const Tensor all = ops::concatenate({past, x}, 2);
  const Tensor sums = ops::compute(node.context(), x.shape(), [&](const Exprs& i) {
    return sum(node.context(), {taps}, [&](const Exprs& k) {
      return all({i[0], i[1], i[2] + k[0] * dilation}) * weights({i[1], 0, k[0]});
    });
  });
  Tensor y = with_bias(sums, node.optional_input(2));
  if (node.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}})) {
    y = ops::map(y, [](Expr z) { return z * ops::sigmoid(z); });
  }
  return Tensors{y, ops::split(all, {x.dim(2), history}, 2)[1]};
}

Results max_pool(Node& node) {
  const Tensor x = node.input(0);
  const ops::Window window = pool_window(node);
  const bool column_major = node.flag("storage_order");
  const Tensor y = ops::max_pool(x, window);
  if (!node.wants_output(1)) return y;
  return Tensors{y, ops::argmax_pool(x, window, column_major)};
}

/// Input 0, in f32 if it is narrower.
Tensor wide_input(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  return ops::astype(x, ops::real_type_for(x.dtype()));
}

/// The p-norms of the sets of elements that `add_up` sums.
Tensor norms(Node& node, const std::function<Tensor(Tensor)>& add_up) {
  const Tensor x = wide_input(node);
  const auto p = static_cast<double>(node.integer("p", 2));
  if (p < 1) fail<ModelError>("`p` is {}, and must be 1 or more", p);
  const Tensor powers = ops::map(x, [&](Expr value) { return ops::power(abs(value), p); });
  const Tensor y = ops::map(add_up(powers), [&](Expr total) { return ops::power(total, 1 / p); });
  return ops::astype(y, node.input(0).dtype());
}

Results lp_pool(Node& node) {
  return norms(node, [&](Tensor x) { return ops::sum_pool(x, pool_window(node)); });
}

Results global_lp_pool(Node& node) {
  return norms(node, [](Tensor x) {
    ops::require_min_rank(x, 2);
    return ops::sum(x, ops::axis_range(2, x.rank()));
  });
}

Results average_pool(Node& node) {
  const Tensor x = node.input(0);
  const ops::Window window = pool_window(node);
  return ops::average_pool(x, window, node.flag("count_include_pad"));
}

Tensor squares_of(Tensor x) {
  return ops::map(x, [](Expr value) { return value * value; });
}

Results local_response_norm(Node& node) {
  const Tensor x = wide_input(node);
  ops::require_min_rank(x, 2);
  const int64_t size = node.integer("size");
  if (size < 1 || size > ir::kLargestSize)
    fail<ModelError>("`size` is {}, and must be from 1 to 2^48", size);
  const Exprs none(x.rank(), 0);
  const Tensor squares = ops::pad(
      squares_of(x), {ops::replaced(none, 1, (size - 1) / 2), ops::replaced(none, 1, size / 2)},
      ir::literal(x.dtype(), 0));
  const Tensor energy = ops::compute(node.context(), x.shape(), [&](const Exprs& i) {
    return sum(node.context(), {size},
               [&](const Exprs& k) { return squares(ops::replaced(i, 1, i[1] + k[0])); });
  });
  const double gain = node.real("alpha", 1e-4F) / static_cast<double>(size);
  const Tensor y = ops::map(x, energy, [&](Expr value, Expr total) {
    return value / ops::power(node.real("bias", 1) + gain * total, node.real("beta", 0.75F));
  });
  return ops::astype(y, node.input(0).dtype());
}

Results mean_variance_norm(Node& node) {
  const Tensor x = wide_input(node);
  Ints axes = node.integers("axes", Ints{0, 2, 3});
  const bool is_experimental = node.opset() < 9;
  if (axes.empty() || (is_experimental && node.flag("across_channels")))
    axes = ops::axis_range(0, x.rank());
  const double epsilon = node.opset() < 29 ? 1e-9 : node.real("epsilon", 1e-9F);
  const Tensor centred = ops::map(x, ops::mean(x, axes), std::minus<>());
  if (is_experimental && !node.flag("normalize_variance", true))
    return ops::astype(centred, node.input(0).dtype());
  const Tensor y =
      ops::map(centred, ops::mean(squares_of(centred), axes),
               [&](Expr value, Expr variance) { return value / (sqrt(variance) + epsilon); });
  return ops::astype(y, node.input(0).dtype());
}

/// The mean and the variance of each channel.
Tensors batch_statistics(Tensor x) {
  x = ops::astype(x, ops::real_type_for(x.dtype()));
  Ints axes = ops::axis_range(0, x.rank());
  axes.erase(axes.begin() + 1);
  const Tensor mean = ops::mean(x, axes);
  const Tensor variance = ops::mean(squares_of(ops::map(x, mean, std::minus<>())), axes);
  return {ops::squeeze(mean, axes), ops::squeeze(variance, axes)};
}

Results batch_norm(Node& node) {
  Tensors in{node.input(0, Elements::Float), node.input(1), node.input(2), node.input(3),
             node.input(4)};
  const Shape shape = in[0].shape();
  ops::require_min_rank(in[0], 1);
  if (in[0].rank() == 1) in[0] = ops::expand_dims(in[0], {1});
  if (!node.flag("spatial", true)) {
    // Each cell of a sample is a channel.
    const Expr cells = product(ops::drop(shape, 1));
    in[0] = ops::reshape(in[0], {shape[0], cells});
    for (size_t n = 1; n < in.size(); ++n) in[n] = ops::reshape(in[n], {cells});
  }
  const double momentum = node.real("momentum", 0.9F);
  const bool trains = node.opset() < 14 ? node.wants_output(1) : node.flag("training_mode");
  const Tensors used = trains ? batch_statistics(in[0]) : Tensors{in[3], in[4]};
  const Tensor y =
      ops::batch_norm(in[0], used[0], used[1], in[1], in[2], node.real("epsilon", 1e-5F));
  Tensors results{ops::reshape(y, shape)};
  if (!trains) return results;
  const auto like_input = [&](Tensor statistic, size_t position) {
    const Tensor given = node.input(position, Elements::Float);
    return ops::reshape(ops::astype(statistic, given.dtype()), given.shape());
  };
  for (const size_t n : {0, 1}) {
    const Tensor before = ops::astype(in[3 + n], used[n].dtype());
    ops::require_shape(before, used[n].shape(), "each running statistic");
    const Tensor moved = ops::map(
        used[n], before, [&](Expr now, Expr old) { return old * momentum + now * (1 - momentum); });
    results.push_back(like_input(moved, 3 + n));
  }
  if (node.opset() < 14) append(results, Tensors{like_input(used[0], 3), like_input(used[1], 4)});
  return results;
}

}  // namespace

Operators layer_operators() {
  return {
      {"MatMul", matmul},
      {"Gemm", gemm},
      {"Einsum", einsum},
      {"GroupedMatMul", grouped_matmul},

      {"Conv", conv},
      {"ConvTranspose", conv_transpose, "The window's size must be fixed."},
      {"DeformConv", deform_conv},
      {"CausalConvWithState", causal_conv},
      {"Col2Im", col2im},

      {"MaxPool", max_pool},
      {"AveragePool", average_pool,
       "With `ceil_mode`, cells beyond the padding are never counted."},
      {"LpPool", lp_pool},
      {"GlobalLpPool", global_lp_pool},

      {"LRN", local_response_norm},
      {"MeanVarianceNormalization", mean_variance_norm},
      {"BatchNormalization", batch_norm},
  };
}

}  // namespace plait::onnx
