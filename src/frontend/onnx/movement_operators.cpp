// Operators that rearrange or select elements.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/print.hpp"

namespace plait::onnx {
namespace {

using ops::describe;

void require_count(size_t count, size_t expected, std::string_view what) {
  if (count != expected)
    fail<ModelError>("the number of {} must be {}, but is {}", what, expected, count);
}

/// Makes explicit the sizes for which a 0 in Reshape's target stands.
Shape with_zeros_copied(Tensor x, Shape target) {
  const Shape old = ops::shape_of(x);
  const std::string context = fmt::format("in reshaping {} to {}", describe(x), to_string(target));
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const bool can_copy = axis < old.size();
    if (can_copy && target[axis].integer() == 0) target[axis] = old[axis];
    if (can_copy && target[axis] == old[axis]) continue;
    x.context().require(
        ne(target[axis], 0) | (can_copy ? eq(old[axis], 0) : ir::boolean(false)),
        fmt::format("{}, size {} must not be 0, which stands for the input's size", context, axis));
  }
  return target;
}

Results reshape(Node& node) {
  const Tensor x = node.input(0);
  const Shape target = node.sizes(1, "the shape");
  return ops::reshape(x, node.flag("allowzero") ? target : with_zeros_copied(x, target));
}

Results flatten(Node& node) {
  const Tensor x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : ops::normalize_axis(given, x.rank());
  return ops::reshape(x,
                      {product(ops::take(x.shape(), axis)), product(ops::drop(x.shape(), axis))});
}

Results squeeze(Node& node) {
  const Tensor x = node.input(0);
  if (node.has("axes") || node.has_input(1)) {
    return ops::squeeze(x, node.fixed_since(13, 1, "axes"));
  }
  Ints axes;
  for (const int64_t axis : ops::axis_range(0, x.rank())) {
    const Expr is_one = eq(ops::shape_of(x)[axis], 1);
    if (is_one.is_true()) axes.push_back(axis);
    if (is_one.is_literal()) continue;
    node.context().require(!is_one, fmt::format("with no axes named, a size of 1 on axis {} of {} "
                                                "would change the result's rank; pin that size",
                                                axis, describe(x)));
  }
  return ops::squeeze(x, axes);
}

Results unsqueeze(Node& node) {
  const Tensor x = node.input(0);
  return ops::expand_dims(x, node.opset() < 13 ? node.integers("axes") : node.fixed(1, "the axes"));
}

Results transpose(Node& node) {
  const Tensor x = node.input(0);
  Ints reversed = ops::axis_range(0, x.rank());
  std::ranges::reverse(reversed);
  return ops::transpose(x, node.integers("perm", reversed));
}

Results expand(Node& node) {
  const Tensor x = node.input(0);
  return ops::broadcast_to(x, node.sizes(1, "the shape"));
}

Results tile(Node& node) {
  const Tensor x = node.input(0);
  return ops::tile(x, node.sizes(1, "the repeats"));
}

Results concat(Node& node) {
  const Tensors parts = node.inputs();
  return ops::concatenate(parts, node.integer("axis"));
}

Results split(Node& node) {
  const Tensor x = node.input(0);
  const int axis = ops::normalize_axis(node.integer("axis", 0), x.rank());
  const Expr whole = x.dim(axis);
  const auto count = static_cast<int64_t>(node.output_count());
  Exprs sizes = node.sizes_since(13, 1, "split");
  if (sizes.empty() && node.has("num_outputs")) {
    require_count(count, node.integer("num_outputs"), "outputs");
    for (int64_t part = 0; part < count; ++part) {
      const Expr size = ceil_div(whole, count);
      sizes.push_back(min(size * (part + 1), whole) - min(size * part, whole));
    }
  } else if (sizes.empty()) {
    sizes.assign(count, ops::divide_evenly(node.context(), whole, count, "the size to split"));
  }
  require_count(sizes.size(), count, "sizes (one for each output)");
  return ops::split(x, sizes, axis);
}

Results slice(Node& node) {
  const Tensor x = node.input(0);
  const auto bounds = [&](size_t position, std::string_view name) {
    if (node.opset() >= 10) return node.bounds(position, fmt::format("the input `{}`", name));
    const Ints values = node.integers(name);
    return Exprs(values.begin(), values.end());
  };
  const Exprs starts = bounds(1, "starts");
  const Exprs ends = bounds(2, "ends");
  Ints axes = node.fixed_since(10, 3, "axes");
  if (axes.empty()) axes = ops::axis_range(0, static_cast<int>(starts.size()));
  const Ints steps = node.has_input(4) ? node.fixed(4, "the steps") : Ints(starts.size(), 1);
  require_count(ends.size(), starts.size(), "ends (one for each start)");
  require_count(axes.size(), starts.size(), "axes (one for each start)");
  require_count(steps.size(), starts.size(), "steps (one for each start)");
  std::vector<ops::Slice> slices;
  slices.reserve(starts.size());
  for (size_t n = 0; n < starts.size(); ++n) {
    slices.push_back({axes[n], starts[n], ends[n], steps[n]});
  }
  return ops::slice(x, slices);
}

Results pad(Node& node) {
  const Tensor x = node.input(0);
  const Exprs amounts = node.sizes_since(11, 1, "pads");
  const std::vector<int> axes = ops::normalize_axes(
      node.has_input(3) ? node.fixed(3, "the axes") : ops::axis_range(0, x.rank()), x.rank());
  require_count(amounts.size(), 2 * axes.size(), "pads (two for each axis)");
  ops::Padding padding{Exprs(x.rank(), 0), Exprs(x.rank(), 0)};
  for (size_t n = 0; n < axes.size(); ++n) {
    padding.before[axes[n]] = amounts[n];
    padding.after[axes[n]] = amounts[axes.size() + n];
  }
  const Tensor value = node.optional_input(2);
  Expr fill = ir::literal(x.dtype(), node.opset() < 11 ? node.real("value", 0) : 0.0);
  const auto border =
      node.choice<std::optional<ops::Border>>("mode", {{"constant", std::nullopt},
                                                       {"edge", ops::Border::Edge},
                                                       {"reflect", ops::Border::Reflect},
                                                       {"wrap", ops::Border::Wrap}});
  if (border) return ops::pad(x, padding, *border);
  if (value.defined()) {
    ops::require_same_type({x, value});
    fill = ops::item(value, "the value");
  }
  return ops::pad(x, padding, fill);
}

Results trilu(Node& node) {
  const Tensor x = node.input(0);
  const Expr diagonal =
      node.has_input(1) ? ops::item(node.input(1, Elements::Integer), "the diagonal") : 0;
  return node.flag("upper", true) ? ops::triu(x, diagonal) : ops::tril(x, diagonal);
}

template <Tensor (*kRearrange)(Tensor, int64_t, ops::BlockOrder)>
Results blocks(Node& node) {
  const auto order = node.choice<ops::BlockOrder>(
      "mode", {{"DCR", ops::BlockOrder::DepthLast}, {"CRD", ops::BlockOrder::DepthFirst}});
  const Tensor x = node.input(0);
  return kRearrange(x, node.integer("blocksize"), order);
}

Results gather(Node& node, Tensor (*take)(Tensor, Tensor, int64_t), std::string_view attribute) {
  const Tensor x = node.input(0);
  const Tensor indices = node.input(1);
  return take(x, indices, node.integer(attribute, 0));
}

}  // namespace

Operators movement_operators() {
  return {
      {"Reshape", reshape},
      {"Flatten", flatten},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
      {"Transpose", transpose},
      {"Expand", expand},
      {"Tile", tile},
      {"Concat", concat},
      {"Split", split},
      {"Slice", slice},
      {"Pad", pad},
      {"Trilu", trilu},
      {"DepthToSpace", blocks<ops::depth_to_space>},
      {"SpaceToDepth", blocks<ops::space_to_depth>},
      {"Gather", [](Node& node) { return gather(node, ops::take, "axis"); }},
      {"GatherElements", [](Node& node) { return gather(node, ops::take_along_axis, "axis"); }},
      {"GatherND", [](Node& node) { return gather(node, ops::gather_nd, "batch_dims"); }},
  };
}

}  // namespace plait::onnx
