// Reads at subscripts that come from a tensor.
//
// A subscript is proved in range, or required to be by a fact on sizes, or else checked at run time
// in a tensor of its own.
#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/subscripts.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;
using ir::Op;
using ir::TensorKind;

/// Limits on the search for a proof. Exported indices are a range or a constant behind a few
/// reshapes and a concatenation.
constexpr int kMaxExpansions = 12;
constexpr size_t kMaxReads = 8;

bool is_constant_read(Expr e) {
  return e.op() == Op::Read && guard_of(e).is_true() && tensor_of(e).kind() == TensorKind::Constant;
}

bool can_expand(Expr e) {
  return e.op() == Op::Read && tensor_of(e).kind() == TensorKind::Compute &&
         find_all(tensor_of(e).body(), Op::Checked).empty() &&
         find_all(tensor_of(e).body(), Op::Reduce).empty();
}

/// Whether every element of an array of integers is in [0, extent).
bool all_within(const Array& array, Expr extent) {
  const int64_t limit = range_of(extent).low;
  for (int64_t position = 0; position < array.count(); ++position) {
    const int64_t index = array.integer_at(position);
    if (index < 0 || index >= limit) return false;
  }
  return true;
}

}  // namespace

Expr see_through(Expr e) {
  Expr form = e;
  for (int round = 0; round < kMaxExpansions && reads_in(form).size() <= kMaxReads; ++round) {
    if (!form.node().reads || is_constant_read(form)) return form;
    form = rewrite(form, [](Expr part) { return can_expand(part) ? expand_read(part) : part; });
  }
  return e;
}

Formula subscripts(Tensor indices, Tensor x, int axis) {
  require_type(indices, Elements::Integer, "the indices");
  if (indices.dtype() == DType::U64) fail<ModelError>("the indices must fit i64, but are u64");
  Context& context = x.context();
  const Expr extent = simplify(x.dim(axis));
  const Expr none = eq(product(shape_of(indices)), 0);
  const std::string place = fmt::format("axis {} of {}", axis, describe(x));
  const auto read_from = [](Tensor t) {
    return [t](const Exprs& i) { return cast(kIndex, see_through(t(i))); };
  };

  const Expr source = see_through(indices(indices.axes()));
  if (!source.node().reads) {
    const Expr index = cast(kIndex, source);
    if (proves((0 <= index) & (index < extent))) return read_from(indices);
    if (is_uniform(index)) {
      const Expr bounded = clamp(index, -ir::kLargestSize, ir::kLargestSize);
      const Expr safe = index.is_literal() ? bounded : index;
      context.require(none | ((-extent <= safe) & (safe < extent)),
                      fmt::format("index {} is out of range for {}", to_string(index), place));
      return [=](const Exprs&) { return select(safe < 0, safe + extent, safe); };
    }
  }
  if (is_constant_read(source) && all_within(tensor_of(source).data(), extent)) {
    return read_from(indices);
  }

  context.require(none | (extent > 0), fmt::format("{} is empty, and cannot be indexed", place));
  const int check = context.add_check(fmt::format(
      "index {{found}} is out of range for axis {}, which has {{limit}} elements", axis));
  const Tensor valid = map(indices, [&](Expr element) {
    // An index that is too negative stays as it is, so that the message shows it.
    const Expr index = cast(DType::I64, element);
    const Expr size = cast(DType::I64, extent);
    const Expr wrapped = select((index < 0) & (-size <= index), index + size, index);
    return checked(cast(kIndex, wrapped), extent, check);
  });
  return [valid](const Exprs& i) { return cast(kIndex, valid(i)); };
}

std::function<Exprs(const Exprs&)> tuple_subscripts(Tensor indices, Tensor x, int first_axis) {
  const auto length = shape_of(indices).back().integer();
  if (!length) {
    fail<UnsupportedError>("the last size of the indices {} must be fixed", describe(indices));
  }
  if (*length > x.rank() - first_axis) {
    fail<ModelError>("the last size of the indices {} must be at most {}, for {}",
                     describe(indices), x.rank() - first_axis, describe(x));
  }
  std::vector<Formula> components;
  for (int n = 0; n < *length; ++n) {
    const Tensor column = compute(x.context(), take(indices.shape(), indices.rank() - 1),
                                  [&](const Exprs& i) { return indices(joined(i, {n})); });
    components.push_back(subscripts(column, x, first_axis + n));
  }
  return [components](const Exprs& i) {
    return mapped(components, [&](const Formula& component) { return component(i); });
  };
}

void require_within(Tensor indices, Tensor x, int except_axis) {
  require_rank(indices, x.rank(), "the indices");
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis == except_axis) continue;
    x.context().require(simplify(indices.dim(axis)) <= simplify(x.dim(axis)),
                        fmt::format("the indices {} must be no longer than {} on axis {}",
                                    describe(indices), describe(x), axis));
  }
}

Tensor take(Tensor x, Tensor indices, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  const Formula subscript = subscripts(indices, x, axis);
  const Shape shape =
      joined(joined(take(x.shape(), axis), indices.shape()), drop(x.shape(), axis + 1));
  return compute(x.context(), shape, [&](const Exprs& i) {
    const Expr index = subscript(take(drop(i, axis), indices.rank()));
    return x(joined(joined(take(i, axis), {index}), drop(i, axis + indices.rank())));
  });
}

Tensor take_along_axis(Tensor x, Tensor indices, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  require_within(indices, x, axis);
  const Formula subscript = subscripts(indices, x, axis);
  return compute(x.context(), indices.shape(),
                 [&](const Exprs& i) { return x(replaced(i, axis, subscript(i))); });
}

Tensor gather_nd(Tensor x, Tensor indices, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= std::min(x.rank(), indices.rank())) {
    fail<ModelError>("the number of batch axes is {}, and must be less than the ranks of {} and {}",
                     batch_axes, describe(x), describe(indices));
  }
  const int batch = static_cast<int>(batch_axes);
  const int tuple_axis = indices.rank() - 1;
  if (shape_of(indices).back() == Expr(0))
    fail<ModelError>("the last size of the indices {} must be at least 1", describe(indices));
  const auto place = tuple_subscripts(indices, x, batch);
  require_shape(indices, joined(take(x.shape(), batch), drop(indices.shape(), batch)),
                "the indices");
  const Shape shape = joined(take(indices.shape(), tuple_axis),
                             drop(x.shape(), batch + shape_of(indices).back().bits()));
  return compute(x.context(), shape, [&](const Exprs& i) {
    const Exprs at = joined(take(i, batch), place(take(i, tuple_axis)));
    return x(joined(at, drop(i, tuple_axis)));
  });
}

Tensor one_hot(Tensor indices, Expr depth, Tensor values, int64_t along, bool wraps) {
  require_type(indices, Elements::Number, "the indices");
  require_shape(values, {2}, "the off and on values");
  const int axis = normalize_axis(along, indices.rank() + 1);
  const Tensor hot = map(indices, [&](Expr element) {
    const Expr index = cast(DType::I64, element);
    if (!wraps || element.dtype() == DType::U64) return index;
    return select(index < 0, index + cast(DType::I64, depth), index);
  });
  Shape shape = indices.shape();
  shape.insert(shape.begin() + axis, depth);
  return compute(indices.context(), shape, [&](const Exprs& i) {
    const Expr index = hot(joined(take(i, axis), drop(i, axis + 1)));
    return select(eq(index, cast(DType::I64, i[axis])), values({1}), values({0}));
  });
}

Tensor reverse_sequence(Tensor x, Tensor lengths, int64_t batch_axis, int64_t time_axis) {
  const std::vector<int> axes = normalize_axes({batch_axis, time_axis}, x.rank());
  const int time = axes[1];
  require_type(lengths, Elements::Integer, "the lengths");
  require_shape(lengths, {x.dim(axes[0])}, "the lengths");
  const int check = x.context().add_check(
      "a sequence's length is {found}, and must be at least 0 and below {limit}");
  const Tensor valid = map(lengths, [&](Expr length) {
    return checked(cast(kIndex, length), simplify(x.dim(time)) + 1, check);
  });
  return compute(x.context(), x.shape(), [&](const Exprs& i) {
    const Expr length = cast(kIndex, valid({i[axes[0]]}));
    return x(replaced(i, time, select(i[time] < length, length - 1 - i[time], i[time])));
  });
}

}  // namespace plait::ops
