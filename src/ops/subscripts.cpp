// A subscript is proved in range, or required to be by a fact on sizes, or else checked at run time
// in a tensor of its own.
#include "ops/subscripts.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/overflow.hpp"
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
  return is_plain_read(e) && tensor_of(e).kind() == TensorKind::Constant;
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
    if (!form.node().reads) return with_size_arithmetic(form);
    if (is_constant_read(form)) return form;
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

Tensor checked_subscripts(Tensor integers, Expr count, std::string_view what) {
  Context& context = integers.context();
  require_type(integers, Elements::Integer, fmt::format("each {}", what));
  context.require(eq(product(shape_of(integers)), 0) | (simplify(count) > 0),
                  fmt::format("there is no {} to choose", what));
  const int check = context.add_check(
      fmt::format("{} {{found}} is out of range: there are {{limit}}, numbered from 0", what));
  return map(integers, [&](Expr value) {
    return checked(cast(kIndex, cast(DType::I64, value)), simplify(count), check);
  });
}

}  // namespace plait::ops
