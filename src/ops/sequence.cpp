#include "ops/sequence.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/known.hpp"
#include "ops/movement.hpp"
#include "ops/search.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;

Tensor in_a_row(Tensor x) { return reshape(x, {product(shape_of(x))}); }

Tensor scalar(Context& context, Expr value) { return full(context, {}, value); }

/// Whether a condition holds at every position below `count`.
Expr holds_for_all(Context& context, Expr count, const Formula& condition) {
  return scalar(context, ir::reduce(context, ir::Op::And, {count}, condition))({});
}

/// An element of a vector, or 0 beyond its ends.
Expr element_or_zero(Tensor row, Expr position) {
  return read(row, {position}, (0 <= position) & (position < row.dim(0)), 0);
}

/// The table for `length` tensors whose shapes `row` gives.
Tensor table_of(Context& context, Expr length, size_t rank, const std::function<Shape(Expr)>& row) {
  return compute(context, {length, rank}, [&](const Exprs& i) {
    Expr size = 0;
    const Shape shape = row(i[0]);
    for (size_t axis = 0; axis < rank; ++axis) size = select(eq(i[1], axis), shape[axis], size);
    return size;
  });
}

/// The shape of one tensor of a packed sequence, as indices that may read its table.
Exprs shape_at(const Sequence& sequence, Expr position) {
  Exprs shape = sequence.common;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].defined()) continue;
    shape[axis] =
        cast(kIndex, read(sequence.shapes, {position, axis}, position < sequence.length(), 0));
  }
  return shape;
}

/// Likewise, the number of elements before it.
Expr offset_of(const Sequence& sequence, Expr position) {
  if (position == sequence.length()) return sequence.elements.dim(0);
  if (position == Expr(0)) return 0;
  if (!contains(sequence.common, Expr())) return position * product(sequence.common);
  Context& context = sequence.shapes.context();
  const Expr total = ir::sum(context, {position}, [&](const Exprs& k) {
    return cast(DType::I64, product(shape_at(sequence, k[0])));
  });
  return cast(kIndex, scalar(context, total)({}));
}

/// A position from the front, which is required to be below `end`.
Expr resolve(SizeReader& sizes, const Sequence& sequence, Expr position, Expr end) {
  const Expr length = sequence.length();
  const Expr given =
      sizes.read({clamp(position, -ir::kLargestSize, ir::kLargestSize)}, Sign::Any)[0];
  sizes.require(end == Expr(0) ? ir::boolean(false) : (-length <= given) & (given < end),
                fmt::format("the position ({}) is out of range for a sequence of length {}",
                            to_string(given), to_string(length)));
  return simplify(select(given < 0, given + length, given));
}

Sequence packed(Context& context, const Sequence& sequence) {
  return pack(context, sequence, common_sizes(sequence).value_or(Shape()));
}

/// A packed sequence with its tensors from `begin` to `end` replaced by those of another.
Sequence splice(SizeReader& sizes, const Sequence& whole, Expr begin, Expr end,
                const Sequence& part) {
  const auto spliced = [](Tensor old, Expr from, Expr to, Tensor fresh) {
    return concatenate({narrow(old, 0, 0, from), fresh, narrow(old, 0, to, old.dim(0) - to)}, 0);
  };
  const Exprs offsets = sizes.read({offset_of(whole, begin), offset_of(whole, end)});
  return {.dtype = whole.dtype,
          .elements = spliced(whole.elements, offsets[0], offsets[1], part.elements),
          .shapes = spliced(whole.shapes, begin, end, part.shapes),
          .common = part.common};
}

/// The shape of a packed sequence's tensors, which must agree on every axis but `free_axis`. Sizes
/// that no tensor is there to tell are 0.
Shape agreed_shape(SizeReader& sizes, const Sequence& sequence, int free_axis) {
  Exprs first = shape_at(sequence, 0);
  if (free_axis >= 0) first[free_axis] = 0;
  if (std::ranges::all_of(first, ir::is_uniform)) return first;
  const Expr agree =
      holds_for_all(sequence.shapes.context(), sequence.length(), [&](const Exprs& k) {
        Expr same = ir::boolean(true);
        const Exprs shape = shape_at(sequence, k[0]);
        for (int axis = 0; axis < std::ssize(shape); ++axis) {
          if (axis != free_axis) same = same & eq(shape[axis], first[axis]);
        }
        return same;
      });
  sizes.require(
      agree, free_axis < 0
                 ? "the tensors to stack must all have one shape"
                 : fmt::format("the tensors to join must agree on every axis but {}", free_axis));
  return sizes.read(first);
}

/// An axis that is divided into consecutive pieces.
class Pieces {
 public:
  Pieces(Tensor lengths, Expr total)
      : lengths_(lengths), ends_(accumulate(lengths, ir::Op::Add, {})) {
    const Tensor positions =
        compute(lengths.context(), {total}, [](const Exprs& i) { return i[0]; });
    owners_ = count_at_most(ends_, positions);
  }

  struct Piece {
    Expr start;
    Expr length;
  };
  /// The piece that holds a position.
  Piece at(Expr position) const {
    const Expr owner = cast(kIndex, element_or_zero(owners_, position));
    const Expr length = cast(kIndex, element_or_zero(lengths_, owner));
    return {cast(kIndex, element_or_zero(ends_, owner)) - length, length};
  }

 private:
  Tensor lengths_;
  Tensor ends_;
  Tensor owners_;
};

Expr total_of(Tensor lengths) { return sum(lengths, {0})({0}); }

void require_some(const Sequence& sequence) {
  if (sequence.list.empty()) fail<ModelError>("the sequence is empty, so there is nothing to join");
}

}  // namespace

Shape common_sizes(const Shape& a, const Shape& b) {
  if (a.size() != b.size()) {
    fail<ir::RankVaries>(
        "a sequence holds tensors of ranks {} and {}, so its length and the positions in it must "
        "be "
        "known",
        a.size(), b.size());
  }
  Shape common = a;
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (!a[axis].defined() || !b[axis].defined() || simplify(a[axis]) != simplify(b[axis]))
      common[axis] = {};
  }
  return common;
}

std::optional<Shape> common_sizes(const Sequence& sequence) {
  if (sequence.is_packed()) return sequence.common;
  if (sequence.list.empty()) return std::nullopt;
  Shape common = shape_of(sequence.list[0]);
  for (const Tensor x : sequence.list) common = common_sizes(common, x.shape());
  return common;
}

Sequence pack(Context& context, const Sequence& sequence, const Shape& common) {
  if (sequence.is_packed()) return {sequence.dtype, {}, sequence.elements, sequence.shapes, common};
  const Tensors& list = sequence.list;
  Exprs table;
  for (const Tensor x : list) append(table, shape_of(x));
  return {
      .dtype = sequence.dtype,
      .elements = list.empty() ? from_elements(context, sequence.dtype, {0}, {})
                               : concatenate(mapped(list, in_a_row), 0),
      .shapes = from_elements(context, DType::I64, {std::ssize(list), std::ssize(common)}, table),
      .common = common};
}

Tensor element_at(SizeReader& sizes, const Sequence& sequence, Expr position) {
  position = resolve(sizes, sequence, position, sequence.length());
  if (!sequence.is_packed() && position.is_literal()) return sequence.list[position.bits()];
  const Sequence all =
      sequence.is_packed() ? sequence : packed(sequence.list[0].context(), sequence);
  const Exprs place = sizes.read(joined({offset_of(all, position)}, shape_at(all, position)));
  const Shape shape = drop(place, 1);
  return compute(all.elements.context(), shape,
                 [&](const Exprs& i) { return all.elements({place[0] + flatten(i, shape)}); });
}

Sequence insert(SizeReader& sizes, const Sequence& sequence, Expr position, Tensor x) {
  if (x.dtype() != sequence.dtype) {
    fail<ModelError>("the sequence holds {}, but the tensor is {}", name_of(sequence.dtype),
                     describe(x));
  }
  if (position != sequence.length())
    position = resolve(sizes, sequence, position, sequence.length() + 1);
  if (!sequence.is_packed() && position.is_literal()) {
    Sequence longer = sequence;
    longer.list.insert(longer.list.begin() + position.bits(), x);
    return longer;
  }
  const Shape common = common_sizes(common_sizes(sequence).value_or(shape_of(x)), x.shape());
  const Sequence whole = sequence.is_packed() ? sequence : pack(x.context(), sequence, common);
  return splice(sizes, whole, position, position, pack(x.context(), {x.dtype(), {x}}, common));
}

Sequence extend(SizeReader& sizes, const Sequence& sequence, const Sequence& more) {
  if (sequence.length() == Expr(0)) return more;
  const Shape common = common_sizes(common_sizes(sequence).value(), more.common);
  Context& context = more.shapes.context();
  return splice(sizes, pack(context, sequence, common), sequence.length(), sequence.length(),
                pack(context, more, common));
}

Sequence erase(SizeReader& sizes, const Sequence& sequence, Expr position) {
  position = resolve(sizes, sequence, position, sequence.length());
  if (!sequence.is_packed() && position.is_literal()) {
    Sequence shorter = sequence;
    shorter.list.erase(shorter.list.begin() + position.bits());
    return shorter;
  }
  Context& context = (sequence.is_packed() ? sequence.shapes : sequence.list[0]).context();
  const Sequence whole = packed(context, sequence);
  return splice(sizes, whole, position, position + 1, pack(context, {whole.dtype}, whole.common));
}

Sequence cut(SizeReader& sizes, Tensor x, int axis, Tensor lengths) {
  Context& context = x.context();
  const Shape shape = shape_of(x);
  const ir::Lines lines = ir::lines_along(shape, axis);
  const Expr whole = cast(DType::I64, lines.length);
  const Expr fit = holds_for_all(context, lengths.dim(0), [&](const Exprs& k) {
    return (0 <= lengths(k)) & (lengths(k) <= whole);
  });
  sizes.require(fit & eq(total_of(lengths), whole),
                fmt::format("the lengths must not be negative, and must add up to axis {} of {}",
                            axis, describe(x)));
  const Pieces pieces(lengths, lines.length);
  const Tensor row = in_a_row(x);
  const Expr slab = lines.outer * lines.inner;
  const Tensor elements = compute(context, row.shape(), [&](const Exprs& i) {
    const auto [start, length] = pieces.at(i[0] / slab);
    const Expr within = i[0] - start * slab;
    const Expr run = length * lines.inner;
    return element_or_zero(row, (within / run * lines.length + start) * lines.inner + within % run);
  });
  const Tensor shapes = table_of(context, lengths.dim(0), shape.size(), [&](Expr k) {
    return replaced(shape, axis, cast(kIndex, lengths({k})));
  });
  return {x.dtype(), {}, elements, shapes, replaced(shape, axis, {})};
}

Sequence unstack(Tensor x, int axis) {
  const Expr length = simplify(x.dim(axis));
  if (!length.is_literal() || length.bits() > kLongestList)
    return packed_slices(move_axis(x, axis, 0));
  Sequence sequence{x.dtype()};
  for (int64_t k = 0; k < length.bits(); ++k) sequence.list.push_back(pick(x, axis, k));
  return sequence;
}

Sequence packed_slices(Tensor x) {
  const Shape common = drop(shape_of(x), 1);
  const auto row = [&](Expr) -> const Shape& { return common; };
  return {x.dtype(),
          {},
          in_a_row(x),
          table_of(x.context(), shape_of(x)[0], common.size(), row),
          common};
}

Tensor concatenate(SizeReader& sizes, const Sequence& sequence, int64_t along) {
  if (!sequence.is_packed()) {
    require_some(sequence);
    return concatenate(sequence.list, along);
  }
  Context& context = sequence.shapes.context();
  const int axis = normalize_axis(along, static_cast<int>(sequence.common.size()));
  if (const Expr each = sequence.common[axis]; each.defined()) {
    const Tensor stacked = stack(sizes, sequence, axis);
    const Shape shape = shape_of(stacked);
    return reshape(stacked, joined(joined(take(shape, axis), {sequence.length() * each}),
                                   drop(shape, axis + 2)));
  }
  const Tensor lengths = pick(sequence.shapes, 1, axis);
  const Expr total = sizes.read({as_index(total_of(lengths))})[0];
  const Shape shape = replaced(agreed_shape(sizes, sequence, axis), axis, total);
  const ir::Lines lines = ir::lines_along(shape, axis);
  const Pieces pieces(lengths, total);
  return compute(context, shape, [&](const Exprs& i) {
    const auto [start, length] = pieces.at(i[axis]);
    const Expr within = flatten(replaced(i, axis, i[axis] - start), replaced(shape, axis, length));
    return element_or_zero(sequence.elements, start * lines.outer * lines.inner + within);
  });
}

Tensor stack(SizeReader& sizes, const Sequence& sequence, int64_t along) {
  if (!sequence.is_packed()) {
    require_some(sequence);
    return stack(sequence.list, along);
  }
  const Shape shape = joined({sequence.length()}, agreed_shape(sizes, sequence, -1));
  const Tensor stacked = compute(sequence.shapes.context(), shape, [&](const Exprs& i) {
    return sequence.elements({flatten(i, shape)});
  });
  return move_axis(stacked, 0, normalize_axis(along, stacked.rank()));
}

}  // namespace plait::ops
