// Operators that only move elements: each is a read of its operand at other subscripts.
#include "ops/movement.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/overflow.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/known.hpp"

namespace plait::ops {
namespace {

/// The most parts in one formula: a loop is cut into only so many pieces, and tests for the rest.
constexpr int64_t kMostPieces = 32;
/// And the most whose lengths come from data, since each cut is a sum of all those before it.
constexpr int64_t kMostFoundPieces = 8;

bool is_one(Expr size) { return size.integer() == 1; }

/// The subscripts in `from` of the element at `at` in `to`. Cutting both shapes wherever they agree
/// on a product keeps the axes on either side out of each other's subscripts.
Exprs reshaped_indices(const Shape& from, const Shape& to, const Exprs& at) {
  if (from.empty()) return {};
  if (is_one(from[0])) return joined({0}, reshaped_indices(drop(from, 1), to, at));
  if (!to.empty() && is_one(to[0])) return reshaped_indices(from, drop(to, 1), drop(at, 1));
  for (size_t f = 1; f <= from.size(); ++f) {
    for (size_t t = 1; t <= to.size(); ++t) {
      if (f == from.size() && t == to.size()) break;
      if (product(take(from, f)) != product(take(to, t)) &&
          product(drop(from, f)) != product(drop(to, t))) {
        continue;
      }
      return joined(reshaped_indices(take(from, f), take(to, t), take(at, t)),
                    reshaped_indices(drop(from, f), drop(to, t), drop(at, t)));
    }
  }
  return unflatten(flatten(at, to), from);
}

/// A slice's bound as a position, not yet clamped. No arithmetic is done on a huge one.
Expr position_of_bound(Expr bound, Expr size) {
  if (bound.is_literal() && bound.bits() >= ir::kLargestSize) return size;
  if (bound.is_literal() && bound.bits() <= -ir::kLargestSize) return -1;
  if (is_uniform(bound) && holds_unbounded_value(bound))
    bound = clamp(bound, -ir::kLargestSize, ir::kLargestSize);
  return select(bound < 0, bound + size, bound);
}

Shape padded_shape(Tensor x, const Padding& padding) {
  Shape shape = shape_of(x);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = padding.before[axis] + shape[axis] + padding.after[axis];
  }
  return shape;
}

bool is_nothing(const Padding& padding) {
  return std::ranges::all_of(joined(padding.before, padding.after),
                             [](Expr amount) { return amount.integer() == 0; });
}

/// Where in [0, size) a position beyond the ends takes its element from.
Expr fold_into(Expr position, Expr size, Border border) {
  const Expr last = size - 1;
  if (border == Border::Edge) return clamp(position, 0, last);
  if (border == Border::Wrap) return position % size;
  const bool bounces_once = proves((-last <= position) & (position <= 2 * last));
  const Expr phase = bounces_once ? max(position, -position) : position % (2 * last);
  return min(phase, 2 * last - phase);
}

Expr total_length(const Tensors& parts, int axis) {
  Expr total = 0;
  for (const Tensor part : parts) total = total + part.dim(axis);
  return total;
}

/// One formula, for parts whose lengths add up to `length`.
Tensor in_pieces(const Tensors& parts, int axis, Expr length) {
  const Expr zero = ir::literal(parts[0].dtype(), 0);
  return compute(parts[0].context(), replaced(parts[0].shape(), axis, length), [&](const Exprs& i) {
    Expr value;
    Expr end = simplify(total_length(parts, axis));
    for (const Tensor part : Tensors(parts.rbegin(), parts.rend())) {
      const Expr begin = end - simplify(part.dim(axis));
      const Expr inside = (begin <= i[axis]) & (i[axis] < end);
      const Expr element = read(part, replaced(i, axis, i[axis] - begin), inside, zero);
      value = value.defined() ? select(i[axis] < end, element, value) : element;
      end = begin;
    }
    return value;
  });
}

/// How many of its symbols a run finds in tensors, as it does the length of a NonZero.
int64_t found_symbols(Expr size) {
  if (size.is_literal()) return 0;
  Context& context = *size.context();
  const Exprs symbols = free_vars(size);
  return std::ranges::count_if(context.binders(context.current_scope()), [&](const auto* binder) {
    return std::ranges::find_first_of(binder->operation->symbols, symbols) !=
           binder->operation->symbols.end();
  });
}

/// Concatenates neighbours, so that fewer parts are left. Where lengths come from data anyway, each
/// group's gets a symbol of its own, and what follows has short sizes.
Tensors joined_in_groups(const Tensors& parts, int axis, bool are_found) {
  Tensors groups;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto last =
        std::ranges::next(first, are_found ? kMostFoundPieces : kMostPieces, parts.end());
    const Tensors group(std::exchange(first, last), last);
    Expr length = total_length(group, axis);
    if (are_found && group.size() > 1) {
      const Tensor count = from_elements(parts[0].context(), DType::I64, {1}, {length});
      length = ir::read_sizes(count, "length", hinted(length))[0];
    }
    groups.push_back(group.size() > 1 ? in_pieces(group, axis, length) : group[0]);
  }
  return groups;
}

Expr block_size(Tensor x, int64_t block) {
  require_rank(x, 4);
  if (block < 1 || block > 4096) {
    fail<ModelError>("the block size is {}, and must be from 1 to 4096", block);
  }
  return block;
}

}  // namespace

Tensor reshape(Tensor x, Shape shape) {
  Context& context = x.context();
  const Expr count = product(shape_of(x));
  const std::string problem = fmt::format("cannot reshape {} to {}", describe(x), to_string(shape));
  if (std::ranges::count(shape, Expr(-1)) > 1) {
    fail<ModelError>("{}: only one size may be -1", problem);
  }
  const int inferred = position_of(shape, Expr(-1));
  shape = valid_shape(context, inferred < 0 ? shape : replaced(shape, inferred, 1));
  if (inferred >= 0) {
    shape[inferred] =
        divide_evenly(context, count, product(shape), problem + ": the number of elements");
  } else {
    require_equal(context, count, product(shape), problem + ": the numbers of elements differ");
  }
  shape = mapped(shape, ir::simplify);
  if (shape == shape_of(x)) return x;
  return compute(context, shape,
                 [&](const Exprs& i) { return x(reshaped_indices(shape_of(x), shape, i)); });
}

Tensor squeeze(Tensor x, const Ints& axes) {
  const std::vector<int> removed = normalize_axes(axes, x.rank());
  if (removed.empty()) return x;
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (contains(removed, axis)) {
      require_equal(x.context(), x.dim(axis), 1,
                    fmt::format("axis {} of {} must have size 1 to be removed", axis, describe(x)));
    } else {
      shape.push_back(x.dim(axis));
    }
  }
  return compute(x.context(), shape, [&](const Exprs& i) {
    Exprs at;
    auto next = i.begin();
    for (int axis = 0; axis < x.rank(); ++axis) at.push_back(contains(removed, axis) ? 0 : *next++);
    return x(at);
  });
}

Tensor expand_dims(Tensor x, const Ints& axes) {
  const int rank = x.rank() + static_cast<int>(axes.size());
  const std::vector<int> added = normalize_axes(axes, rank);
  Shape shape;
  auto next = x.shape().begin();
  for (int axis = 0; axis < rank; ++axis) shape.push_back(contains(added, axis) ? 1 : *next++);
  return reshape(x, shape);
}

Tensor transpose(Tensor x, const Ints& order) {
  if (std::ssize(order) != x.rank()) {
    fail<ModelError>("the order {} must name each axis of {} once", shape_text(order), describe(x));
  }
  const std::vector<int> sources = normalize_axes(order, x.rank());
  const Shape shape = mapped(sources, [&](int axis) { return x.dim(axis); });
  return compute(x.context(), shape, [&](const Exprs& i) {
    Exprs at(i.size());
    for (size_t axis = 0; axis < i.size(); ++axis) at[sources[axis]] = i[axis];
    return x(at);
  });
}

Tensor broadcast_to(Tensor x, const Shape& shape) {
  const Shape both = broadcast_shapes(x.context(), x.shape(), valid_shape(x.context(), shape));
  if (both == shape_of(x)) return x;
  return compute(x.context(), both,
                 [&](const Exprs& i) { return x(broadcast_indices(x.shape(), both, i)); });
}

Tensor tile(Tensor x, const Exprs& repeats) {
  if (std::ssize(repeats) != x.rank()) {
    fail<ModelError>("the repeats {} must have one count for each axis of {}", to_string(repeats),
                     describe(x));
  }
  const Shape sizes = shape_of(x);
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    shape.push_back(product(valid_shape(x.context(), {repeats[axis], sizes[axis]})));
  }
  return compute(x.context(), shape, [&](Exprs i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!is_one(repeats[axis])) i[axis] = i[axis] % sizes[axis];
    }
    return x(i);
  });
}

Tensor concatenate(const Tensors& parts, int64_t along) {
  require_same_type(parts);
  const int axis = normalize_axis(along, parts[0].rank());
  Tensors filled;
  for (const Tensor part : parts) {
    require_rank(part, parts[0].rank(), "each part");
    require_shape(part, replaced(shape_of(parts[0]), axis, part.dim(axis)), "a part");
    if (simplify(part.dim(axis)).integer() != 0) filled.push_back(part);
  }
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  const Expr total = total_length(filled, axis);
  const bool are_found = std::min(found_symbols(total), std::ssize(filled)) > kMostFoundPieces;
  if (are_found || std::ssize(filled) > kMostPieces)
    return concatenate(joined_in_groups(filled, axis, are_found), axis);
  return in_pieces(filled, axis, total);
}

Tensors split(Tensor x, const Exprs& sizes, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  Exprs offsets{0};
  for (const Expr size : sizes) offsets.push_back(offsets.back() + size);
  require_equal(x.context(), offsets.back(), x.dim(axis),
                fmt::format("the sizes {} must add up to axis {} of {}", to_string(sizes), axis,
                            describe(x)));
  Tensors parts;
  for (size_t part = 0; part < sizes.size(); ++part) {
    parts.push_back(narrow(x, axis, offsets[part], sizes[part]));
  }
  return parts;
}

std::vector<Stride> strides_of(Tensor x, const std::vector<Slice>& slices) {
  const std::vector<int> axes =
      normalize_axes(mapped(slices, [](const Slice& part) { return part.axis; }), x.rank());
  std::vector<Stride> strides = mapped(shape_of(x), [](Expr size) { return Stride{0, size}; });
  for (size_t n = 0; n < slices.size(); ++n) {
    Stride& stride = strides[axes[n]];
    const Expr size = stride.count;
    const int64_t step = std::clamp(slices[n].step, -ir::kLargestSize, ir::kLargestSize);
    if (step == 0) fail<ModelError>("the step along axis {} must not be 0", axes[n]);
    // A bound beyond the end that it runs towards needs no clamp: the slice is then empty.
    Expr start = position_of_bound(slices[n].start, size);
    if (step > 0 || slices[n].starts_inside) start = max(start, 0);
    const Expr stop = position_of_bound(slices[n].stop, size);
    stride.first = step > 0 ? start : min(start, size - 1);
    const Expr span = step > 0 ? min(stop, size) - start : stride.first - max(stop, -1);
    stride.count = max(ceil_div(span, std::abs(step)), 0);
    if (!proves(stride.count <= 1)) stride.step = step;
  }
  return strides;
}

Tensor strided(Tensor x, const std::vector<Stride>& strides) {
  const Shape shape = mapped(strides, [](const Stride& stride) { return stride.count; });
  return compute(x.context(), shape, [&](Exprs i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = strides[axis].first + i[axis] * strides[axis].step;
    }
    return x(i);
  });
}

Tensor slice(Tensor x, const std::vector<Slice>& slices) {
  return strided(x, strides_of(x, slices));
}

Tensor narrow(Tensor x, int axis, Expr first, Expr count) {
  return compute(x.context(), replaced(x.shape(), axis, count),
                 [&](const Exprs& i) { return x(replaced(i, axis, i[axis] + first)); });
}

Tensor pick(Tensor x, int axis, Expr position) {
  return compute(
      x.context(), joined(take(x.shape(), axis), drop(x.shape(), axis + 1)),
      [&](const Exprs& i) { return x(joined(joined(take(i, axis), {position}), drop(i, axis))); });
}

Tensor flip(Tensor x, int axis) {
  return compute(x.context(), x.shape(),
                 [&](const Exprs& i) { return x(replaced(i, axis, x.dim(axis) - 1 - i[axis])); });
}

Tensor move_axis(Tensor x, int from, int to) {
  if (from == to) return x;
  Ints order = axis_range(0, x.rank());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Tensor stack(const Tensors& parts, int64_t axis) {
  return concatenate(mapped(parts, [&](Tensor part) { return expand_dims(part, {axis}); }), axis);
}

Tensor pad(Tensor x, const Padding& padding, Expr fill) {
  if (is_nothing(padding)) return x;
  const Shape sizes = shape_of(x);
  return compute(x.context(), padded_shape(x, padding), [&](Exprs i) {
    Expr inside = ir::boolean(true);
    for (int axis = 0; axis < x.rank(); ++axis) {
      i[axis] = i[axis] - padding.before[axis];
      inside = inside & (0 <= i[axis]) & (i[axis] < sizes[axis]);
    }
    return read(x, i, inside, fill);
  });
}

Tensor pad(Tensor x, const Padding& padding, Border border) {
  constexpr int kAxesInPieces = 2;
  // The border repeats what is left after cropping.
  const auto negative = [](Expr amount) { return min(amount, 0); };
  const auto positive = [](Expr amount) { return max(amount, 0); };
  const Padding removed{mapped(padding.before, negative), mapped(padding.after, negative)};
  if (!is_nothing(removed)) {
    x = compute(x.context(), padded_shape(x, removed), [&](Exprs i) {
      for (int axis = 0; axis < x.rank(); ++axis) i[axis] = i[axis] - removed.before[axis];
      return x(i);
    });
  }
  const Padding added{mapped(padding.before, positive), mapped(padding.after, positive)};
  const Shape sizes = shape_of(x);
  const Shape shape = padded_shape(x, added);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.context().require(
        (sizes[axis] > 0) | eq(shape[axis], sizes[axis]),
        fmt::format("axis {} of {} must have an element to repeat", axis, describe(x)));
  }
  return compute(x.context(), shape, [&](Exprs i) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (shape[axis] == sizes[axis]) continue;
      const Expr position = i[axis] - added.before[axis];
      i[axis] = fold_into(position, sizes[axis], border);
      // The test lets a loop be cut at the borders, between which the subscript is plain. Each axis
      // that has one triples the code, and the outer ones have no need.
      if (axis + kAxesInPieces >= x.rank())
        i[axis] = select((0 <= position) & (position < max(sizes[axis], 0)), position, i[axis]);
    }
    return x(i);
  });
}

Tensor depth_to_space(Tensor x, int64_t block, BlockOrder order) {
  const Expr side = block_size(x, block);
  const Expr depth = divide_evenly(x.context(), x.dim(1), side * side, "the number of channels");
  const Shape shape{x.dim(0), depth, x.dim(2) * side, x.dim(3) * side};
  return compute(x.context(), shape, [&](const Exprs& i) {
    const Expr cell = i[2] % side * side + i[3] % side;
    const Expr channel =
        order == BlockOrder::DepthLast ? cell * depth + i[1] : i[1] * side * side + cell;
    return x({i[0], channel, i[2] / side, i[3] / side});
  });
}

Tensor space_to_depth(Tensor x, int64_t block, BlockOrder order) {
  const Expr side = block_size(x, block);
  const Expr depth = x.dim(1);
  const Shape shape{x.dim(0), product(valid_shape(x.context(), {depth, side, side})),
                    divide_evenly(x.context(), x.dim(2), side, "the height"),
                    divide_evenly(x.context(), x.dim(3), side, "the width")};
  return compute(x.context(), shape, [&](const Exprs& i) {
    const bool last = order == BlockOrder::DepthLast;
    const Expr channel = last ? i[1] % depth : i[1] / (side * side);
    const Expr cell = last ? i[1] / depth : i[1] % (side * side);
    return x({i[0], channel, i[2] * side + cell / side, i[3] * side + cell % side});
  });
}

}  // namespace plait::ops
