#include "schedule/nest.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/ranges.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// More pieces than this cost more code than their conditions cost time.
constexpr size_t kMostCuts = 48;
/// A condition that inner loops move by more than this is undecided almost everywhere.
constexpr int64_t kWidestUndecided = 64;

/// The points of `axis` at which `slack >= 0` starts or stops being certain, whatever `inner` are.
Exprs turning_points(Expr slack, Expr axis, const Exprs& inner) {
  const auto line = linear_in(slack, axis);
  const int64_t stride = line ? line->stride.integer().value_or(0) : 0;
  if (stride == 0 || slack.node().reads || slack.type().is_vector()) return {};

  const Expr outer = substitute(line->offset, inner, Exprs(inner.size(), 0));
  const Range sway = range_of(line->offset - outer);
  if (sway.low < -kWidestUndecided || sway.high > kWidestUndecided) return {};
  return mapped(Exprs{sway.low, sway.high}, [&](Expr extreme) {
    const Expr offset = outer + extreme;
    return stride > 0 ? ceil_div(-offset, stride) : offset / -stride + 1;
  });
}

/// Ascending. A point that cannot be ordered among the others is left out.
Exprs cuts_of(Expr axis, const Exprs& inner, const Exprs& exprs) {
  Exprs cuts;
  for (Expr e : subexpressions(exprs)) {
    if ((e.op() != Op::Lt && e.op() != Op::Le) || !depends_on(e, axis)) continue;
    const Expr slack = slack_of(e);
    if (!slack.defined()) continue;
    for (Expr point : turning_points(slack, axis, inner)) {
      if (proves(point <= 0) || proves(point >= extent_of(axis)) || contains(cuts, point)) continue;
      const auto place =
          std::ranges::find_if(cuts, [&](Expr cut) { return !proves(cut <= point); });
      if (cuts.size() < kMostCuts && (place == cuts.end() || proves(point <= *place)))
        cuts.insert(place, point);
    }
  }
  return cuts;
}

bool divides(Expr e, Expr axis) {
  return (e.op() == Op::FloorDiv || e.op() == Op::FloorMod) && depends_on(e, axis);
}

}  // namespace

Loops whole_loops(const Exprs& axes) {
  return mapped(axes, [](Expr axis) { return Loop{axis, 0, extent_of(axis)}; });
}

Exprs substituted(const Exprs& exprs, Expr axis, Expr value) {
  return mapped(exprs, [&](Expr e) { return substitute(e, {{axis, value}}); });
}

Expr with_guarded_loads(Expr value, Expr guard) {
  return rewrite(value, [&](Expr e) {
    if (e.op() != Op::Load || (guard.type().is_vector() && !e.type().is_vector())) return e;
    return load(e.arg(0), e.arg(1), e.arg(2) & guard, e.arg(3));
  });
}

void repeat(Block& block, Context& context, Expr count,
            const std::function<void(Block&, Expr)>& body) {
  if (proves(count <= 0)) return;
  if (count == Expr(1)) {
    body(block, 0);
    return;
  }
  For loop{.var = context.local("i", kIndex, 0, count), .begin = 0, .end = count};
  body(loop.body, loop.var);
  block.emplace_back(std::move(loop));
}

Expr let(Block& block, const char* name, Expr value) {
  if (value.args().empty()) return value;
  const Expr var = value.type() == kIndex && !value.node().reads
                       ? value.context()->local(name, kIndex, value, value + 1)
                       : value.context()->local(name, value.type());
  block.emplace_back(Let{var, value});
  return var;
}

Exprs with_named_bounds(Block& block, const Loop& loop, const Exprs& exprs) {
  Substitution named;
  for (Expr e : subexpressions(exprs)) {
    if ((e.op() != Op::Lt && e.op() != Op::Le) || !e.node().reads || !depends_on(e, loop.axis))
      continue;
    for (Expr index : find_all(e, Op::Cast)) {
      if (index.type() != kIndex || depends_on(index, loop.axis) || named.contains(index) ||
          !find_all(index, Op::Checked).empty())
        continue;
      const auto [low, high] = range_of(index);
      if (low < -kLargestSize || high > kLargestSize) continue;
      named[index] = index.context()->local("bound", kIndex, low, high + 1);
      block.emplace_back(Let{named[index], with_guarded_loads(index, loop.length() > 0)});
    }
  }
  return named.empty() ? exprs : mapped(exprs, [&](Expr e) { return substitute(e, named); });
}

void for_each_piece(const Loop& loop, const Exprs& inner, const Exprs& exprs,
                    const PieceBody& body) {
  Exprs edges = cuts_of(loop.axis, inner, exprs);
  if (edges.empty()) {
    body(loop, exprs);
    return;
  }
  edges.insert(edges.begin(), 0);
  edges.push_back(extent_of(loop.axis));
  for (size_t i = 0; i + 1 < edges.size(); ++i) {
    // The bounds of this variable decide the conditions as it is substituted.
    const Expr axis = loop.axis.context()->local("piece", kIndex, edges[i], edges[i + 1]);
    const Expr begin = i == 0 ? loop.begin : max(loop.begin, edges[i]);
    const Expr end = i + 2 == edges.size() ? loop.end : min(loop.end, edges[i + 1]);
    if (!proves(end <= begin)) body({axis, begin, end}, substituted(exprs, loop.axis, axis));
  }
}

void nest(Block& block, const Loops& loops, const Exprs& inner, const Exprs& exprs,
          const Body& body) {
  if (loops.empty()) {
    body(block, exprs);
    return;
  }
  const Loops rest(loops.begin() + 1, loops.end());
  Exprs within = mapped(rest, [](const Loop& loop) { return loop.axis; });
  append(within, inner);
  for_each_piece(loops[0], within, exprs, [&](const Loop& piece, const Exprs& piece_exprs) {
    repeat(block, *piece.axis.context(), piece.length(), [&](Block& loop_body, Expr step) {
      nest(loop_body, rest, inner, substituted(piece_exprs, piece.axis, piece.begin + step), body);
    });
  });
}

void merge_loops(Loops& loops, Exprs& exprs) {
  const auto runs_once = [](const Loop& loop) { return loop.length() == Expr(1); };
  for (const Loop& loop : filtered(loops, runs_once))
    exprs = substituted(exprs, loop.axis, loop.begin);
  std::erase_if(loops, runs_once);

  for (int i = static_cast<int>(loops.size()) - 1; i > 0; --i) {
    const Loop outer = loops[i - 1];
    const Loop inner = loops[i];
    if (!inner.is_whole()) continue;
    const Expr width = inner.end;
    const Expr axis = outer.axis.context()->axis(extent_of(outer.axis) * width);
    const Exprs merged = mapped(exprs, [&](Expr e) {
      return substitute(e, {outer.axis, inner.axis}, {axis / width, axis % width});
    });
    if (std::ranges::any_of(subexpressions(merged), [&](Expr e) { return divides(e, axis); }))
      continue;
    exprs = merged;
    loops[i - 1] = {axis, outer.begin * width, outer.end * width};
    loops.erase(loops.begin() + i);
  }
}

Expr stride_along(Expr index, Expr axis) {
  const auto line = linear_in(index, axis);
  return line ? line->stride : Expr();
}

}  // namespace plait::schedule
