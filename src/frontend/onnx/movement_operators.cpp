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
  const auto goes = [&](int64_t axis) {
    Assumptions& assumptions = node.environment().assumptions;
    const Expr is_one = eq(ops::shape_of(x)[axis], 1);
    if (assumptions.ways.contains(is_one)) return assumptions.ways.at(is_one);
    assumptions.fork_if_undecidable(is_one);
    return !node.context().expect(
        ne(ops::shape_of(x)[axis], 1),
        fmt::format(
            "with no axes named, a size of 1 on axis {} of {} would change the result's rank", axis,
            describe(x)));
  };
  return ops::squeeze(x, filtered(ops::axis_range(0, x.rank()), goes));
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
  node.expect_length(1, x.rank(), "the repeats");
  return ops::tile(x, node.counts(1, "the repeats"));
}

/// Whether `part` has the sizes of `whole` on every axis but one.
Expr lines_up(Tensor part, const Shape& whole, int axis) {
  Expr all = ir::boolean(std::cmp_equal(part.rank(), whole.size()));
  for (int other = 0; other < part.rank() && !all.is_false(); ++other) {
    if (other != axis) all = all & eq(ops::shape_of(part)[other], whole[other]);
  }
  return all;
}

/// For parts of which only a run can tell whether they are empty: gives each the other sizes of the
/// first that is not.
Tensors lined_up_unless_empty(Node& node, const Tensors& parts, int axis) {
  const auto is_filled = [&](Tensor part) { return ops::shape_of(part)[axis] > 0; };
  const auto surest = std::ranges::find_if(parts, [&](Tensor x) { return is_filled(x).is_true(); });
  Shape whole = ops::shape_of(surest != parts.end() ? *surest : parts.front());
  for (auto part = parts.rbegin(); surest == parts.end() && part != parts.rend(); ++part) {
    for (int other = 0; other < part->rank(); ++other)
      whole[other] = select(is_filled(*part), ops::shape_of(*part)[other], whole[other]);
  }
  return mapped(parts, [&](Tensor part) {
    const Shape shape = ops::replaced(whole, axis, ops::shape_of(part)[axis]);
    if (shape == ops::shape_of(part)) return part;
    node.context().require((!is_filled(part)) | lines_up(part, whole, axis),
                           fmt::format("a part must be empty or have the shape {}, but is {}",
                                       to_string(shape), describe(part)));
    return ops::compute(node.context(), shape, part);
  });
}

/// A part that is empty along the axis need not agree with the others.
Results concat(Node& node) {
  Tensors parts = node.inputs();
  ops::require_same_type(parts);
  const int64_t along = node.integer("axis");
  const auto length_of = [&](Tensor part) {
    // PyTorch's empty list is a vector, whatever the rank of the rest.
    return ops::shape_of(part)[part.rank() == 1 ? 0 : ops::normalize_axis(along, part.rank())];
  };
  const auto keep_only = [&](const auto& may_be_filled) {
    const Tensors kept = filtered(parts, may_be_filled);
    parts = kept.empty() ? Tensors{parts[0]} : kept;
  };
  keep_only([&](Tensor part) { return length_of(part) != Expr(0); });
  const int axis = ops::normalize_axis(along, parts[0].rank());
  Expr agree = ir::boolean(true);
  bool may_be_empty = false;
  for (const Tensor part : parts) {
    agree = agree & lines_up(part, ops::shape_of(parts[0]), axis);
    may_be_empty |= !(length_of(part) > 0).is_true();
  }
  if (!may_be_empty || agree.is_true()) return ops::concatenate(parts, axis);

  const Assumptions& assumptions = node.environment().assumptions;
  const auto is_told_by_call = [&](Tensor part) {
    return std::ranges::all_of(ops::shape_of(part),
                               std::bind_front(&Assumptions::is_bound_on_entry, &assumptions));
  };
  if (!std::ranges::all_of(parts, is_told_by_call)) {
    for (const Tensor part : parts) ops::require_rank(part, parts[0].rank(), "each part");
    return ops::concatenate(lined_up_unless_empty(node, parts, axis), axis);
  }
  const std::string message = fmt::format("the parts ({}) must agree on every axis but {}",
                                          join(parts, ", ", describe), axis);
  if (!agree.is_false() && !node.context().expect(agree, message))
    keep_only([&](Tensor part) { return node.context().expect(length_of(part) > 0, message); });
  return ops::concatenate(parts, along);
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

/// How far an element of `ends` is past that of `starts`, if the model adds a constant to one to
/// get the other.
std::optional<int64_t> span_of(Environment& environment, Expr start, Expr end) {
  if (is_uniform(start) && is_uniform(end))
    return (ops::as_index(end) - ops::as_index(start)).integer();
  if (end.op() != ir::Op::Read || tensor_of(end).kind() != ir::TensorKind::Compute) return {};
  const Expr sum = expand_read(end);
  if (sum.op() != ir::Op::Add) return {};
  const Exprs terms = mapped(sum.args(), [&](Expr term) { return environment.known.trace(term); });
  const int base = position_of(terms, start);
  if (base < 0 || terms.size() != 2 || !terms[1 - base].is_literal()) return {};
  return terms[1 - base].bits();
}

/// Lets `list[i:i + 1]` be a list of bounds or sizes in its turn, although `i` might be past the
/// end.
void note_uncut_length(Node& node, Tensor sliced) {
  Environment& environment = node.environment();
  const Expr length = ops::shape_of(sliced)[0];
  if (environment.assumptions.is_bound_on_entry(length)) return;
  const auto span = span_of(environment, node.elements(1, "the input `starts`")[0],
                            node.elements(2, "the input `ends`")[0]);
  if (span && *span > 0 && *span <= ops::kMaxRank) environment.uncut_lengths[length] = *span;
}

/// The bounds are inputs from opset `kSince` on.
template <int kSince>
Results slice(Node& node) {
  const Tensor x = node.input(0);
  const bool takes_inputs = node.opset() >= kSince;
  Ints axes = node.fixed_since(kSince, 3, "axes");
  const auto bounds = [&](size_t position, std::string_view name) {
    if (takes_inputs && !axes.empty())
      node.expect_length(position, std::ssize(axes), fmt::format("the input `{}`", name));
    if (takes_inputs) return node.indices(position, fmt::format("the input `{}`", name));
    const Ints values = node.integers(name);
    return Exprs(values.begin(), values.end());
  };
  const Exprs starts = bounds(1, "starts");
  const Exprs ends = bounds(2, "ends");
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
  const Tensor y = ops::strided(x, strides);
  if (takes_inputs && x.rank() == 1 && is_integer(x.dtype()) && steps == Ints{1})
    note_uncut_length(node, y);
  return y;
}

Results pad(Node& node) {
  const Tensor x = node.input(0);
  const std::vector<int> axes = ops::normalize_axes(
      node.has_input(3) ? node.fixed(3, "the axes") : ops::axis_range(0, x.rank()), x.rank());
  node.expect_length(1, 2 * std::ssize(axes), "the input `pads`");
  const Exprs amounts = node.sizes_since(11, 1, "pads");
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
      {"Slice", slice<10>},
      {"DynamicSlice", slice<1>},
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
