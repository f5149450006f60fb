// A reshape that merges axes leaves `i / d` and `i % d` in its readers. Splitting `i` in two
// removes both, and turns a grouped convolution into a batch of plain ones.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/ranges.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Beyond this many loops, dividing is the lesser evil.
constexpr size_t kMostAxes = 10;

/// Whether a division by a constant cancels in every address, and picks no operand's last
/// subscript. Bounds inference follows such a division as it stands.
bool is_harmless(Expr division, Expr body) {
  const Expr axis = division.arg(0);
  if (!division.arg(1).is_literal() || body.op() == Op::Reduce) return false;
  const Exprs reads =
      filtered(reads_in(body), [&](Expr read) { return depends_on(read, division); });
  return !reads.empty() && std::ranges::all_of(reads, [&](Expr read) {
    return linear_in(position_read(read), axis) && !depends_on(indices_of(read).back(), axis);
  });
}

/// A division of one of `axes` by a proper factor of its extent.
Expr find_division(Expr body, const Exprs& axes) {
  for (Expr e : subexpressions({body})) {
    if (e.op() != Op::FloorDiv && e.op() != Op::FloorMod) continue;
    if (!contains(axes, e.arg(0)) || !is_uniform(e.arg(1)) || !proves(e.arg(1) >= 0)) continue;
    const auto outer = exact_quotient(extent_of(e.arg(0)), e.arg(1));
    if (outer && *outer != Expr(1) && proves(*outer >= 0) && !is_harmless(e, body)) return e;
  }
  return {};
}

/// Splits one axis of a reduction, if any needs it.
bool split_reduced_axis(Expr& body) {
  if (body.op() != Op::Reduce) return false;
  Reduction reduction = reduction_of(body);
  const Expr division = find_division(body, reduction.axes);
  if (!division.defined() || reduction.axes.size() >= kMostAxes) return false;

  const Expr axis = division.arg(0);
  const Expr merged =
      split_axis(reduction.axes, position_of(reduction.axes, axis), division.arg(1));
  for (Expr& value : reduction.values) value = substitute(value, {{axis, merged}});
  body = reduce(reduction);
  return true;
}

bool split_own_axis(Draft& draft) {
  const Expr division = find_division(draft.body, draft.axes);
  if (!division.defined() || draft.axes.size() >= kMostAxes) return false;
  draft.split(position_of(draft.axes, division.arg(0)), division.arg(1));
  return true;
}

/// A reshape and its inverse cancel only for subscripts that are in range, and those of a pad are
/// so only where its guard holds.
Expr simplified_under_guard(Expr e, const Exprs& axes) {
  if (e.op() != Op::Read || guard_of(e).is_true()) return e;
  const Exprs indices = indices_of(e);
  const auto divides = [](Expr index) { return !find_all(index, Op::FloorMod).empty(); };
  const auto reads = [](Expr index) { return index.node().reads; };
  if (std::ranges::none_of(indices, divides) || std::ranges::any_of(indices, reads)) return e;
  Substitution inside;
  Substitution back;
  for (Expr axis : axes) {
    const Exprs bounds = filtered(conjuncts(guard_of(e)), [&](Expr condition) {
      const Expr slack = slack_of(condition);
      return slack.defined() && (is_uniform(slack - axis) || is_uniform(slack + axis));
    });
    const auto interval = interval_of(bounds, axis);
    if (!interval) continue;
    const Expr within = axis.context()->axis(max(interval->end - interval->begin, 0));
    inside[axis] = interval->begin + within;
    back[within] = axis - interval->begin;
  }
  const auto simplified = [&](Expr index) { return substitute(substitute(index, inside), back); };
  return read(tensor_of(e), mapped(indices, simplified), guard_of(e), fill_of(e));
}

/// Along an axis that its formula ignores, as in keys repeated for a group of heads, a tensor need
/// be computed only once.
void drop_repeats(Draft& draft) {
  draft.arrange(filtered(draft.axes, [&](Expr axis) {
    return depends_on(draft.body, axis) || !proves(extent_of(axis) > 0);
  }));
}

}  // namespace

Graph split_axes(const Graph& graph) {
  const Tensors exposed = exposed_tensors(graph);
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined()) return Tensor();
    draft.body = rewrite(draft.body, [&](Expr e) { return simplified_under_guard(e, draft.axes); });
    while (split_own_axis(draft) || split_reduced_axis(draft.body)) {
    }
    if (!contains(exposed, original)) drop_repeats(draft);
    return Tensor();
  });
}

}  // namespace plait::optimize
