// Operators that rearrange or select elements.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/operators.hpp"
#include "ir/print.hpp"
#include "ops/movement.hpp"

namespace plait::onnx {
namespace {

using ops::describe;

void require_count(size_t count, size_t expected, std::string_view what) {
  if (count != expected)
    fail<ModelError>("the number of {} must be {}, but is {}", what, expected, count);
}

/// Makes explicit what the sizes in Reshape's target stand for, where they follow from other sizes.
Exprs with_known_sizes_resolved(Node& node, Exprs target, bool copies_zeros) {
  const Shape old = ops::shape_of(node.input(0));
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Expr& size = target[axis];
    if (!is_uniform(size) || (axis < old.size() && size == old[axis])) continue;
    const auto must_not_be = [&](std::string_view value) {
      return fmt::format("in reshaping {}, size {} of the target ({}) must not be {}",
                         describe(node.input(0)), axis, to_string(size), value);
    };
    if (!node.context().expect(ne(size, -1), must_not_be("-1"))) size = -1;
    if (!copies_zeros) continue;
    const std::string message = must_not_be("0, which stands for the input's size");
    if (axis >= old.size()) {
      node.context().require(ne(size, 0), message);
    } else if (size.integer() == 0 ||
               !node.context().expect(ne(size, 0) | eq(old[axis], 0), message)) {
      size = old[axis];
    }
  }
  return target;
}

/// Likewise for those that are read from a tensor. One that stands for nothing comes out negative.
Exprs with_read_sizes_resolved(Tensor x, Exprs target, bool copies_zeros) {
  for (size_t axis = 0; copies_zeros && axis < target.size(); ++axis) {
    if (is_uniform(target[axis])) continue;
    const Expr old = std::cmp_less(axis, x.rank()) ? x.shape()[axis] : -2;
    target[axis] = select(eq(target[axis], 0), old, target[axis]);
  }
  if (contains(target, Expr(-1))) return target;
  Exprs resolved = target;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (is_uniform(target[axis])) continue;
    // Dividing in turn cannot overflow, as the product of the others might.
    Expr rest = cast(DType::I64, product(x.shape()));
    Expr is_inferred = eq(target[axis], -1);
    for (const Expr other : ops::replaced(target, axis, 1)) {
      rest = rest / cast(DType::I64, other);
      is_inferred = is_inferred & (other > 0);
    }
    resolved[axis] = select(is_inferred, cast(ir::kIndex, rest), target[axis]);
  }
  return resolved;
}

Results reshape(Node& node) {
  const Tensor x = node.input(0);
  const bool copies_zeros = !node.flag("allowzero");
  Exprs target = node.indices(1, "the shape");
  if (std::ranges::all_of(target, ir::is_uniform)) target = node.sizes(1, "the shape");
  target = with_known_sizes_resolved(node, target, copies_zeros);
  return ops::reshape(
      x, node.environment().sizes.read(with_read_sizes_resolved(x, target, copies_zeros)));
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
    const bool stays = node.context().expect(
        ne(ops::shape_of(x)[axis], 1),
        fmt::format(
            "with no axes named, a size of 1 on axis {} of {} would change the result's rank", axis,
            describe(x)));
    if (!stays) axes.push_back(axis);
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
  return ops::broadcast_to(x, node.counts(1, "the shape"));
}

Results tile(Node& node) {
  const Tensor x = node.input(0);
  return ops::tile(x, node.counts(1, "the repeats"));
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
  Exprs sizes = node.opset() >= 13 && node.has_input(1) ? node.counts(1, "the input `split`")
                                                        : node.sizes_since(13, 1, "split");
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

/// Where a backward slice ends. Exporters write the largest i32 or i64 for "as far as the axis
/// goes".
Expr backward_end(Expr element) {
  const Expr end = ops::as_index(element);
  if (is_uniform(end) && !end.is_literal()) return end;
  const Expr given = cast(DType::I64, element);
  return select(eq(given, INT32_MAX) | eq(given, INT64_MAX), -ir::kLargestSize, end);
}

Results slice(Node& node) {
  const Tensor x = node.input(0);
  const auto bounds = [&](size_t position, std::string_view name) {
    if (node.opset() >= 10) return node.indices(position, fmt::format("the input `{}`", name));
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
    const Expr end = steps[n] < 0 ? backward_end(node.elements(2, "the input `ends`")[n]) : ends[n];
    slices.push_back({axes[n], starts[n], end, steps[n], /*starts_inside=*/true});
  }
  std::vector<ops::Stride> strides = ops::strides_of(x, slices);
  for (ops::Stride& stride : strides) {
    // Only an empty slice starts before the first element.
    const Expr first = is_uniform(stride.first) ? stride.first : max(stride.first, 0);
    const Exprs read = node.environment().sizes.read({first, stride.count});
    stride = {read[0], read[1], stride.step};
  }
  return ops::strided(x, strides);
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
