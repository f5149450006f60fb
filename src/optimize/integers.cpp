// Two identities, for factors that do not depend on the sum's axes:
//
//   sum(f32(a) * s * f32(b) * t) = f32(sum(a * b)) * s * t
//   sum(a * b) = sum((a + p) * (b + q)) - p * sum(b + q) - q * sum(a)
//
// The first takes scales out. The second, exact even where integers wrap, gives codes back their
// zero points, so that they fit bytes. Later passes narrow the operands by their ranges.
#include <algorithm>
#include <optional>

#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "optimize/layout.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/values.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// The operations between a contraction and its zero point: views, a pad and casts.
constexpr int kMostSteps = 16;
constexpr int64_t kLargestCode = Scaled::kLargestCode;

bool is_zero(Expr e) { return e.is_literal() && e.real() == 0; }

/// `formula` is over the axes of the tensor that `read` reads.
Expr at_read(Expr formula, Expr read) {
  return substitute(formula, tensor_of(read).axes(), indices_of(read));
}

/// The same read, of a new tensor with that formula.
Expr read_instead(Expr read, Expr formula) {
  const Tensor old = tensor_of(read);
  return define_over(old.context(), old.axes(), formula,
                     {.origins = old.label().origins})(indices_of(read));
}

std::optional<Scaled> scaled_operand(Expr read, const Exprs& depth) {
  const auto scaled = is_expandable(read) ? as_scaled(tensor_of(read).body()) : std::nullopt;
  if (!scaled || depends_on_any(at_read(scaled->scale, read), depth)) return std::nullopt;
  return Scaled{read_instead(read, scaled->codes), at_read(scaled->scale, read)};
}

/// A value plus `offset` is within `range`.
struct Offset {
  Expr offset;
  Range range;
};

std::optional<Offset> zero_point_of(Expr e, int steps) {
  if (steps == 0) return std::nullopt;
  if (is_expandable(e)) return zero_point_of(expand_read(e), steps - 1);
  if (is_padding(e)) return zero_point_of(e.arg(1), steps - 1);
  if (e.op() != Op::Sub) return std::nullopt;
  // Padding becomes the zero point itself.
  return Offset{without_needless_guards(e.arg(1)),
                hull(value_range(e.arg(0)), value_range(e.arg(1)))};
}

/// What to add to an operand so that it fits a type of byte, over the axes of its tensor.
Expr offset_into(DType byte, Expr read, const Exprs& depth) {
  const auto is_narrow = [](Range range) { return range.high - range.low <= kLargestCode; };
  std::optional<Offset> known = Offset{literal(DType::I32, 0), value_range(read)};
  if (!is_narrow(known->range) && is_expandable(read))
    known = zero_point_of(tensor_of(read).body(), kMostSteps);
  if (!known || !is_narrow(known->range) || depends_on_any(at_read(known->offset, read), depth))
    return {};
  if (fits(known->range, byte)) return known->offset;
  return known->offset + (range_of_type(byte).low - known->range.low);
}

/// The sum of `a * b`, on bytes if the machine multiplies those and the operands can be made so.
Expr integer_sum(Expr a, Expr b, const Exprs& depth, const Draft& draft, IntegerOperands dot) {
  Context& context = *a.context();
  // A tensor with the axes in their old order, so that the operands keep their roles.
  const auto products = [&] {
    return define_over(context, draft.axes, sum_over(context, depth, a * b),
                       {.origins = draft.label.origins})(draft.axes);
  };
  if (size_of(dot.a) > 1) return products();
  const Expr a_offset = offset_into(dot.a, a, depth);
  const Expr b_offset = offset_into(dot.b, b, depth);
  if (!a_offset.defined() || !b_offset.defined()) return products();

  const auto moved = [](Expr read, DType byte, Expr offset) {
    if (is_zero(offset)) return read;
    const Tensor tensor = tensor_of(read);
    return read_instead(read, cast(DType::I32, cast(byte, tensor(tensor.axes()) + offset)));
  };
  const Expr p = at_read(a_offset, a);
  const Expr q = at_read(b_offset, b);
  a = moved(a, dot.a, a_offset);
  b = moved(b, dot.b, b_offset);
  return products() - p * sum_over(context, depth, b) -
         q * (sum_over(context, depth, a) - p * cast(DType::I32, volume(depth)));
}

/// Nothing, if the operands are not both scaled codes or the sum might overflow.
Expr with_scales_outside(const Contraction& c, const Draft& draft, IntegerOperands dot) {
  constexpr int64_t kLongestSum = INT32_MAX / (kLargestCode * kLargestCode);
  if (volume(c.depth).integer().value_or(INT64_MAX) > kLongestSum) return {};
  const auto a = scaled_operand(c.a, c.depth);
  const auto b = a ? scaled_operand(c.b, c.depth) : std::nullopt;
  if (!b) return {};
  return cast(DType::F32, integer_sum(a->codes, b->codes, c.depth, draft, dot)) *
         (a->scale * b->scale);
}

}  // namespace

Graph use_integers(const Graph& graph, IntegerOperands dot, const target::Policy& policy) {
  const bool has_codes = std::ranges::any_of(graph.tensors(), [](Tensor tensor) {
    return !tensor.is_constant() && is_integer(tensor.dtype()) && size_of(tensor.dtype()) == 1;
  });
  if (!has_codes) return graph;
  return normalize(rewrite_graph(graph, [&](Tensor, Draft& draft) {
    const auto c = draft.body.defined() ? best_contraction(draft.body, draft.axes) : std::nullopt;
    if (c && draft.body.type() == DType::I32)
      draft.body = integer_sum(c->a, c->b, c->depth, draft, dot);
    if (c && draft.body.type() == DType::F32 && !policy.exact) {
      if (const Expr scaled = with_scales_outside(*c, draft, dot); scaled.defined())
        draft.body = scaled;
    }
    return Tensor();
  }));
}

}  // namespace plait::optimize
