// A load that is laid out like the result is read as it lies. Each other part of the formula is
// computed with a row in each lane, once for each position in a row, and those are interleaved.
#include "schedule/cpu/short_rows.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/graph.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/shuffles.hpp"
#include "target/cpu/strides.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

Expr repeated(Block& block, Context& context, Expr value, int lanes) {
  const Expr var = context.local("plane", value.type().with_lanes(lanes));
  block.emplace_back(Let{var, value});
  return var;
}

}  // namespace

ShortRows::ShortRows(Loops loops)
    : loops_(std::move(loops)),
      axes_(mapped(loops_, [](const Loop& loop) { return loop.axis; })),
      length_(static_cast<int>(volume(axes_).bits())) {}

std::optional<ShortRows> ShortRows::find(const Loops& loops, const Exprs& exprs, DType stored,
                                         const target::Cpu& cpu) {
  const int lanes = lanes_for(exprs, cpu);
  auto first = loops.end();
  for (Expr length = 1; first != loops.begin(); --first) {
    length = length * first[-1].end;
    if (!first[-1].is_whole() || !length.is_literal() || length.bits() >= lanes) break;
  }
  if (first == loops.begin() || first == loops.end() || proves(first[-1].length() < lanes))
    return std::nullopt;
  ShortRows rows({first, loops.end()});
  const Expr axis = first[-1].axis;
  if (rows.length_ < 2 || !rows.is_dense(exprs[0], axis) ||
      rows.length_ * cost_of(exprs[1]) > kMostUnrolledOperations) {
    return std::nullopt;
  }
  bool gathers = false;
  for (Expr load : find_all(exprs[1], Op::Load)) {
    const Expr stride = stride_along(load.arg(1), axis);
    if (!stride.defined()) return std::nullopt;
    gathers |= !rows.is_dense_load(load, axis) && stride != Expr(0) && stride != Expr(1) &&
               !(stride.is_literal() && target::is_shuffled(stride.bits(), lanes));
  }
  // Otherwise a row would be one masked vector, if not scalars.
  if (gathers && has_masks(exprs, loops.back().axis, stored, cpu)) return std::nullopt;
  return rows;
}

bool ShortRows::is_dense(Expr index, Expr axis) const {
  const Expr position = axis * length_ + flatten(axes_, mapped(axes_, extent_of));
  return !depends_on(index - position, axis) && !depends_on_any(index - position, axes_);
}

bool ShortRows::is_dense_load(Expr e, Expr axis) const {
  return e.op() == Op::Load && e.arg(2).is_true() && is_dense(e.arg(1), axis);
}

Expr ShortRows::at(Expr e, int position) const {
  return substitute(e, axes_, unflatten(position, mapped(axes_, extent_of)));
}

void ShortRows::store(Block& block, Expr pointer, const Exprs& exprs, Expr axis,
                      const Vector& rows) const {
  Context& context = *axis.context();
  // These are evaluated as the result lies. A choice by position is better made for each position.
  std::unordered_set<Expr> flat;
  for (Expr e : subexpressions({exprs[1]})) {
    const bool chooses = e.op() == Op::Select && !e.arg(0).node().reads;
    const bool follows =
        e.op() != Op::Load && !e.type().is_index() && !chooses &&
        std::ranges::any_of(e.args(), [&](Expr arg) { return flat.contains(arg); });
    if (follows || is_dense_load(e, axis)) flat.insert(e);
  }
  const auto dense_index = [&](Expr index, int number) {
    return substitute(at(index, 0), {{axis, rows.first}}) + number * rows.width +
           context.lane(rows.width);
  };
  const auto interleaved = [&](Expr e) {
    if (!depends_on(e, axis) && !depends_on_any(e, axes_)) return Exprs(length_, e);
    Exprs planes;
    for (int i = 0; i < length_; ++i) planes.push_back(at(e, i));
    planes = share_strided_loads(block, vectorized(planes, axis, rows));
    return interleave(block, mapped(planes, [&](Expr plane) {
                        return repeated(block, context, plane, rows.width);
                      }));
  };
  std::unordered_map<Expr, Exprs> known;
  const std::function<Exprs(Expr)> vectors_of = [&](Expr e) {
    if (known.contains(e)) return known.at(e);
    if (!flat.contains(e)) return known[e] = interleaved(e);
    const bool is_load = e.op() == Op::Load;
    const auto args = mapped(is_load ? Exprs() : e.args(), vectors_of);
    Exprs vectors;
    for (int i = 0; i < length_; ++i) {
      vectors.push_back(is_load ? load(e.arg(0), dense_index(e.arg(1), i))
                                : with_args(e, mapped(args, [&](const Exprs& a) { return a[i]; })));
    }
    return known[e] = vectors;
  };
  const Exprs values = vectors_of(exprs[1]);
  for (int i = 0; i < length_; ++i)
    block.emplace_back(Store{pointer, dense_index(exprs[0], i), values[i]});
}

}  // namespace plait::schedule
