#include "schedule/cpu/vector.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "target/cpu/strides.hpp"

namespace plait::schedule {

using namespace ir;

int lanes_for(const Exprs& exprs, const target::Cpu& cpu) {
  // No processor divides vectors of integers.
  const auto is_scalar = [](Expr e) {
    const bool divides = e.op() == Op::FloorDiv || e.op() == Op::FloorMod;
    return divides && e.arg(0).node().reads && !e.arg(1).is_literal();
  };
  return std::ranges::any_of(subexpressions(exprs), is_scalar) ? 1 : cpu.lanes(DType::F32);
}

Exprs vectorized(const Exprs& exprs, Expr axis, const Vector& vector) {
  Exprs wide = substituted(exprs, axis, vector.first + axis.context()->lane(vector.width));
  if (vector.active.is_true()) return wide;
  const auto unless_inactive = [&](Expr e) {
    if (e.op() != Op::Checked || !e.type().is_vector()) return e;
    return with_args(e, {select(vector.active, e.arg(0), 0), select(vector.active, e.arg(1), 1)});
  };
  return mapped(
      wide, [&](Expr e) { return with_guarded_loads(rewrite(e, unless_inactive), vector.active); });
}

bool has_masks(const Exprs& exprs, Expr axis, DType stored, const target::Cpu& cpu) {
  return cpu.has_masks(stored) && std::ranges::all_of(subexpressions(exprs), [&](Expr e) {
           if (e.op() != Op::Load || !depends_on(e, axis)) return true;
           // A masked gather is a branch for each lane.
           const Expr step = stride_along(e.arg(1), axis);
           const int64_t stride = step.defined() ? step.integer().value_or(0) : 0;
           return cpu.has_masks(e.dtype()) &&
                  (stride == 1 || target::is_shuffled(stride, cpu.lanes(DType::F32)));
         });
}

void vector_loop(Block& block, const Loop& loop, int unroll, const Exprs& exprs, DType stored,
                 const target::Cpu& cpu,
                 const std::function<void(Block&, const std::vector<Vector>&)>& body) {
  Context& context = *loop.axis.context();
  const int lanes = lanes_for(exprs, cpu);
  Expr done = loop.begin;
  Expr left = loop.length();
  const auto steps_of = [&](int width, int count) {
    repeat(block, context, left / (width * count), [&](Block& inner, Expr step) {
      std::vector<Vector> vectors;
      for (int i = 0; i < count; ++i) vectors.push_back({done + (step * count + i) * width, width});
      body(inner, vectors);
    });
    done = done + left / (width * count) * (width * count);
    left = left % (width * count);
  };
  // The remainder of a negative length is positive, so an empty loop has to be made exactly empty.
  if (!proves(left >= 0))
    left = exact_quotient(left, lanes) ? max(left / lanes, 0) * lanes : max(left, 0);

  if (unroll > 1) steps_of(lanes, unroll);
  steps_of(lanes, 1);
  if (left == Expr(0)) return;
  if (left == Expr(1) || !has_masks(exprs, loop.axis, stored, cpu)) {
    steps_of(1, 1);
    return;
  }
  If tail{.condition = left > 0};
  body(tail.condition.is_true() ? block : tail.then, {{done, lanes, context.lane(lanes) < left}});
  if (!tail.condition.is_true()) block.emplace_back(std::move(tail));
}

}  // namespace plait::schedule
