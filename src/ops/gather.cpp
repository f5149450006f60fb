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
#include "ops/ops.hpp"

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

/// The same value as a formula that reads nothing, or as one read of a constant; failing that, `e`.
Expr see_through(Expr e) {
  Expr form = e;
  for (int round = 0; round < kMaxExpansions && reads_in(form).size() <= kMaxReads; ++round) {
    if (!form.node().reads || is_constant_read(form)) return form;
    form = rewrite(form, [](Expr part) { return can_expand(part) ? expand_read(part) : part; });
  }
  return e;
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

/// From positions in `indices` to subscripts that are safe for an axis of `x`.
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
      const Expr bounded = clamp(index, -kMaxSize, kMaxSize);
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

/// A read drops its subscript on an axis of size 1, and would drop that subscript's check with it.
Expr checked_element(Tensor x, const Exprs& at) {
  Expr element = x(at);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (simplify(x.dim(axis)).integer() != 1 || !at[axis].node().reads) continue;
    element = select(eq(at[axis], 0), element, ir::literal(x.dtype(), 0));
  }
  return element;
}

}  // namespace

Tensor take(Tensor x, Tensor indices, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  const Formula subscript = subscripts(indices, x, axis);
  const Shape shape =
      joined(joined(take(x.shape(), axis), indices.shape()), drop(x.shape(), axis + 1));
  return compute(x.context(), shape, [&](const Exprs& i) {
    const Expr index = subscript(take(drop(i, axis), indices.rank()));
    return checked_element(x,
                           joined(joined(take(i, axis), {index}), drop(i, axis + indices.rank())));
  });
}

Tensor take_along_axis(Tensor x, Tensor indices, int64_t along) {
  const int axis = normalize_axis(along, x.rank());
  require_rank(indices, x.rank(), "the indices");
  for (int other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    x.context().require(simplify(indices.dim(other)) <= simplify(x.dim(other)),
                        fmt::format("the indices {} must be no longer than {} on axis {}",
                                    describe(indices), describe(x), other));
  }
  const Formula subscript = subscripts(indices, x, axis);
  return compute(x.context(), indices.shape(), [&](const Exprs& i) {
    return checked_element(x, replaced(i, axis, subscript(i)));
  });
}

Tensor gather_nd(Tensor x, Tensor indices, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= std::min(x.rank(), indices.rank())) {
    fail<ModelError>("the number of batch axes is {}, and must be less than the ranks of {} and {}",
                     batch_axes, describe(x), describe(indices));
  }
  const int batch = static_cast<int>(batch_axes);
  const int tuple_axis = indices.rank() - 1;
  const auto length = shape_of(indices).back().integer();
  if (!length) {
    fail<UnsupportedError>("the last size of the indices {} must be fixed", describe(indices));
  }
  if (*length < 1 || *length > x.rank() - batch) {
    fail<ModelError>("the last size of the indices {} must be from 1 to {}, for {}",
                     describe(indices), x.rank() - batch, describe(x));
  }
  require_shape(indices, joined(take(x.shape(), batch), drop(indices.shape(), batch)),
                "the indices");
  const Shape tuples = take(indices.shape(), tuple_axis);
  std::vector<Formula> components;
  for (int n = 0; n < *length; ++n) {
    const Tensor column =
        compute(x.context(), tuples, [&](const Exprs& i) { return indices(joined(i, {n})); });
    components.push_back(subscripts(column, x, batch + n));
  }
  const Shape shape = joined(tuples, drop(x.shape(), batch + *length));
  return compute(x.context(), shape, [&](const Exprs& i) {
    Exprs at = take(i, batch);
    for (const Formula& component : components) at.push_back(component(take(i, tuple_axis)));
    return checked_element(x, joined(at, drop(i, tuple_axis)));
  });
}

}  // namespace plait::ops
