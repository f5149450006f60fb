// Scatters, sorts, and results whose size depends on data.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ops/indexed.hpp"

namespace plait::onnx {
namespace {

using ops::Update;

Update update_of(Node& node) {
  return node.choice<Update>("reduction", {{"none", Update::Replace},
                                           {"add", Update::Add},
                                           {"mul", Update::Mul},
                                           {"min", Update::Min},
                                           {"max", Update::Max},
                                           {"mean", Update::Mean}});
}

Results scatter_elements(Node& node) {
  const Tensors in{node.input(0), node.input(1), node.input(2)};
  return ops::put_along_axis(in[0], in[1], in[2], node.integer("axis", 0), update_of(node));
}

Results scatter_nd(Node& node) {
  const Tensors in{node.input(0), node.input(1), node.input(2)};
  return ops::scatter_nd(in[0], in[1], in[2], update_of(node));
}

Results tensor_scatter(Node& node) {
  const Tensor cache = node.input(0);
  ops::require_min_rank(cache, 2, "the cache");
  const Tensor starts = node.has_input(2)
                            ? node.input(2)
                            : ops::full(node.context(), {cache.dim(0)}, ir::literal(DType::I64, 0));
  return ops::write_at(cache, node.input(1), starts, node.integer("axis", -2),
                       node.choice<bool>("mode", {{"linear", false}, {"circular", true}}));
}

/// A list with that many entries, none of them below `least`.
Ints window_list(Node& node, std::string_view name, size_t count, int64_t least) {
  constexpr int64_t kMost = 1 << 30;
  const Ints values = name == "kernel_shape" ? node.integers(name)  //
                                             : node.integers(name, Ints(count, least));
  const auto is_valid = [&](int64_t value) { return least <= value && value <= kMost; };
  if (values.size() != count || !std::ranges::all_of(values, is_valid)) {
    fail<ModelError>("`{}` is {}, and must be {} numbers from {} to 2^30", name, shape_text(values),
                     count, least);
  }
  return values;
}

Results max_unpool(Node& node) {
  const Tensor x = node.input(0, Elements::Float);
  ops::require_min_rank(x, 3);
  const size_t spatial = x.rank() - 2;
  const Ints kernel = window_list(node, "kernel_shape", spatial, 1);
  const Ints strides = window_list(node, "strides", spatial, 1);
  const Ints pads = window_list(node, "pads", 2 * spatial, 0);
  Shape shape = x.shape();
  for (size_t n = 0; n < spatial; ++n)
    shape[n + 2] = (shape[n + 2] - 1) * strides[n] + kernel[n] - pads[n] - pads[n + spatial];
  if (node.has_input(2)) {
    ops::require_shape(node.input(2), {x.rank()}, "the output's shape");
    shape = node.counts(2, "the output's shape");
    node.environment().sizes.require_addressable(shape);
  }
  return ops::spread(x, node.input(1), shape);
}

Results top_k(Node& node) {
  node.flag("sorted");  // Any order will do if it is 0.
  const Tensor x = node.input(0);
  const Expr count = node.opset() < 10
                         ? std::clamp(node.integer("k"), -ir::kLargestSize, ir::kLargestSize)
                         : node.count(1, "k");
  const auto top = ops::top_k(x, count, node.integer("axis", -1), node.flag("largest", true));
  return Tensors{top.values, top.indices};
}

/// The input, which is flattened unless the node names an axis.
Tensor along_axis_or_flat(Node& node) {
  const Tensor x = node.input(0);
  return node.has("axis") ? x : ops::reshape(x, {product(x.shape())});
}

Results compress(Node& node) {
  const Tensor x = along_axis_or_flat(node);
  const Tensor condition = node.input(1);
  return ops::compress(x, ops::reshape(condition, {product(condition.shape())}),
                       node.integer("axis", 0));
}

Results unique(Node& node) {
  const auto found =
      ops::unique(along_axis_or_flat(node), node.integer("axis", 0), node.flag("sorted", true));
  return Tensors{found.values, found.first_indices, found.inverse, found.counts};
}

Results non_max_suppression(Node& node) {
  const auto scalar = [&](size_t position, Elements allowed, std::string_view role, Expr fallback) {
    if (!node.has_input(position)) return fallback;
    const Tensor given = node.input(position, allowed);
    return product(ops::shape_of(given)) == Expr(0) ? fallback : ops::item(given, role);
  };
  const Tensors in{node.input(0), node.input(1)};
  return ops::non_max_suppression(
      in[0], in[1],
      {node.flag("center_point_box"),
       cast(DType::I64, scalar(2, Elements::Integer, "the most boxes for a class", 0)),
       scalar(3, Elements::Float, "the overlap threshold", 0.0),
       scalar(4, Elements::Float, "the score threshold", {})});
}

Results hardmax(Node& node) {
  const Tensor x = node.input(0);
  if (node.opset() >= 13) return ops::hardmax(x, node.integer("axis", -1));
  const int axis = ops::normalize_axis(node.integer("axis", 1), x.rank());
  const Shape rows = ops::joined(ops::take(x.shape(), axis), {product(ops::drop(x.shape(), axis))});
  return ops::reshape(ops::hardmax(ops::reshape(x, rows), axis), x.shape());
}

Expr depth_of(Node& node) {
  const Tensor given = node.input(1, Elements::Number);
  if (is_integer(given.dtype())) return node.count(1, "the depth");
  const Expr whole = ops::item(ops::astype(given, DType::I64), "the depth");
  Environment& environment = node.environment();
  return environment.sizes.read({ops::as_index(environment.trace(whole))})[0];
}

Results one_hot(Node& node) {
  const Tensors in{node.input(0), node.input(1), node.input(2)};
  return ops::one_hot(in[0], depth_of(node), in[2], node.integer("axis", -1),
                      /*wraps=*/node.opset() >= 11);
}

Results eye_like(Node& node) {
  const Tensor x = node.input(0);
  ops::require_rank(x, 2);
  const DType dtype = node.has("dtype") ? dtype_of(node.integer("dtype")) : x.dtype();
  const int64_t diagonal = std::clamp(node.integer("k", 0), -ir::kLargestSize, ir::kLargestSize);
  return ops::compute(node.context(), x.shape(),
                      [&](const Exprs& i) { return cast(dtype, eq(i[1] - i[0], diagonal)); });
}

Results reverse_sequence(Node& node) {
  const Tensors in{node.input(0), node.input(1)};
  return ops::reverse_sequence(in[0], in[1], node.flag("batch_axis", true) ? 1 : 0,
                               node.flag("time_axis") ? 1 : 0);
}

}  // namespace

Operators indexed_operators() {
  constexpr std::string_view kLastStands =
      "Without a reduction, the last of repeated indices wins.";
  return {
      {"Scatter", scatter_elements, kLastStands},
      {"ScatterElements", scatter_elements, kLastStands},
      {"ScatterND", scatter_nd, kLastStands},
      {"TensorScatter", tensor_scatter},
      {"MaxUnpool", max_unpool},
      {"LogCumSumExp",
       [](Node& node) -> Results {
         return ops::logcumsumexp(node.input(0), node.integer("axis", 0));
       }},
      {"TopK", top_k, "NaN is larger than any number."},
      {"NonZero", [](Node& node) -> Results { return ops::nonzero(node.input(0)); }},
      {"Compress", compress},
      {"Unique", unique, "All NaNs are one value, which sorts last."},
      {"NonMaxSuppression", non_max_suppression},
      {"Hardmax", hardmax},
      {"OneHot", one_hot},
      {"EyeLike", eye_like},
      {"ReverseSequence", reverse_sequence},
      {"Det", [](Node& node) -> Results { return ops::det(node.input(0)); }},
  };
}

}  // namespace plait::onnx
