#include "ops/known.hpp"

#include <algorithm>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/fold.hpp"
#include "ir/overflow.hpp"
#include "ir/traverse.hpp"
#include "ir/widen.hpp"

namespace plait::ops {
namespace {

using ir::Op;

/// Enough for the longest list that an operator takes: two pads for each axis.
constexpr int64_t kMaxElements = int64_t{2} * kMaxRank;
/// Bounds on the stack and the time that one question may take.
constexpr int kMaxDepth = 400;
constexpr int kMaxSteps = 20'000;

bool all_literals(const Exprs& list) { return std::ranges::all_of(list, &Expr::is_literal); }

/// Every position of a shape in row-major order, if it is small and fixed.
std::optional<std::vector<Exprs>> positions_in(const Shape& shape) {
  if (!all_literals(shape)) return std::nullopt;
  const int64_t count = product(shape).bits();
  if (count > kMaxElements) return std::nullopt;
  std::vector<Exprs> positions;
  positions.reserve(count);
  for (int64_t position = 0; position < count; ++position) {
    positions.push_back(ir::unflatten(position, shape));
  }
  return positions;
}

}  // namespace

Expr KnownValues::value(Expr e) {
  depth_ = 0;
  steps_left_ = kMaxSteps;
  const Expr found = value_of(e);
  return found.defined() ? simplify(found) : found;
}

Expr KnownValues::trace(Expr e) {
  if (const Expr known = value(e); known.defined()) return known;
  Expr earliest = e;
  while (e.op() == Op::Read || e.op() == Op::Select) {
    if (e.op() == Op::Select) {
      const Expr condition = value(e.arg(0));
      if (!condition.defined() || !condition.is_literal()) break;
      e = e.arg(condition.is_true() ? 1 : 2);
      continue;
    }
    const auto args = values_of(e.args());
    if (!args) break;
    earliest = with_args(e, *args);
    if (earliest.op() != Op::Read || tensor_of(earliest).kind() != ir::TensorKind::Compute) break;
    e = expand_read(earliest);
  }
  return earliest;
}

std::optional<Exprs> KnownValues::elements(Tensor x) {
  const auto positions = positions_in(shape_of(x));
  if (!positions) return std::nullopt;
  depth_ = 0;
  steps_left_ = kMaxSteps;
  const auto values = values_of(mapped(*positions, x));
  if (!values) return std::nullopt;
  return mapped(*values, [](Expr value) { return simplify(widen_value(value)); });
}

Tensor KnownValues::folded(Tensor x) {
  if (x.kind() != ir::TensorKind::Compute) return x;
  if (is_float(x.dtype()) && !x.is_constant()) return x;
  const auto values = elements(x);
  if (!values) return x;
  const Ints shape = mapped(shape_of(x), [](Expr size) { return size.bits(); });
  return from_elements(x.context(), x.dtype(), shape, *values);
}

Expr KnownValues::value_of(Expr e) {
  if (is_uniform(e) && !e.node().reads) return with_size_arithmetic(e);
  auto& values = values_[e.context()->current_scope()];
  if (const auto found = values.find(e); found != values.end()) return found->second;
  if (depth_ == kMaxDepth || --steps_left_ < 0) return {};
  ++depth_;
  const Expr value = value_of_operation(e);
  --depth_;
  return values[e] = value;
}

Expr KnownValues::value_of_operation(Expr e) {
  if (e.op() == Op::Var) return {};
  if (e.op() == Op::Read) return value_of_read(e);
  if (e.op() == Op::Reduce) return value_of_reduction(reduction_of(e));
  if (e.op() == Op::Select) {
    const Expr condition = value_of(e.arg(0));
    if (!condition.defined()) return {};
    if (condition.is_literal()) return value_of(e.arg(condition.is_true() ? 1 : 2));
  }
  auto args = values_of(e.args());
  if (!args) return {};
  for (Expr& arg : *args) {
    if (arg.is_literal() && is_narrow_float(arg.dtype()) && rounds_operands(e) &&
        !contains(e.args(), arg))
      arg = ir::fold_cast(arg.type(), arg);
  }
  const Expr value = with_args(e, *args);
  return value.node().reads ? Expr() : with_size_arithmetic(value);
}

Expr KnownValues::value_of_read(Expr read) {
  const auto args = values_of(read.args());
  if (!args) return {};
  const Expr direct = with_args(read, *args);
  if (direct.op() != Op::Read) return direct == read ? Expr() : value_of(direct);
  const Tensor x = tensor_of(direct);
  if (x.kind() == ir::TensorKind::Compute) return value_of(expand_read(direct));
  if (x.kind() != ir::TensorKind::Input || !inputs_ || !all_literals(*args)) return {};
  return inputs_(x, indices_of(direct));
}

Expr KnownValues::value_of_reduction(const ir::Reduction& reduction) {
  const auto positions =
      positions_in(mapped(reduction.axes, [](Expr axis) { return simplify(extent_of(axis)); }));
  if (!positions) return {};
  Exprs total = reduction.identity;
  for (const Exprs& position : *positions) {
    const auto values = values_of(mapped(
        reduction.values, [&](Expr value) { return substitute(value, reduction.axes, position); }));
    if (!values) return {};
    total = reduction.combine(total, *values);
  }
  return value_of(total[reduction.result]);
}

std::optional<Exprs> KnownValues::values_of(const Exprs& list) {
  Exprs values;
  for (const Expr e : list) {
    values.push_back(value_of(e));
    if (!values.back().defined()) return std::nullopt;
  }
  return values;
}

Tensor from_elements(Context& context, DType dtype, const Ints& shape, const Exprs& elements) {
  const Exprs values = mapped(elements, [&](Expr element) { return cast(dtype, element); });
  if (all_literals(values)) {
    const Array array(dtype, shape);
    for (size_t position = 0; position < values.size(); ++position) {
      store_literal(array, static_cast<int64_t>(position), values[position]);
    }
    return ir::constant(context, array);
  }
  const Shape sizes(shape.begin(), shape.end());
  return compute(context, sizes, [&](const Exprs& i) {
    const Expr position = flatten(i, sizes);
    Expr chain = values.back();
    for (size_t next = values.size() - 1; next > 0; --next) {
      chain = select(position < next, values[next - 1], chain);
    }
    return chain;
  });
}

}  // namespace plait::ops
