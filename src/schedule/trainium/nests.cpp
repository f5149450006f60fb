#include "schedule/trainium/nests.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"
#include "schedule/trainium/arithmetic.hpp"

namespace plait::schedule::tile {

using namespace ir;

namespace {

/// Each piece is a loop nest in the text.
constexpr size_t kMostPieces = 64;

/// Replaces axes wherever they are, bound or free. A reduction drops one that becomes no axis.
Expr replaced(Expr root, Substitution done) {
  const auto now = [&](Expr e) { return e.is_literal() ? e : done.at(e); };
  for (Expr e : subexpressions({root})) {
    if (done.contains(e)) continue;
    if (e.op() != Op::Reduce) {
      const Exprs args = mapped(e.args(), now);
      done[e] = args == e.args() ? e : with_args(e, args);
      continue;
    }
    Reduction fold = reduction_of(e, mapped(e.args(), now));
    std::erase_if(fold.axes, [](Expr axis) { return axis.op() != Op::Var; });
    done[e] = reduce(fold);
  }
  return now(root);
}

Nest replaced(const Nest& nest, Exprs axes, const Substitution& substitution) {
  return {std::move(axes), replaced(nest.value, substitution),
          replaced(nest.position, substitution)};
}

/// The nest's own axes, and those of each reduction.
std::vector<Exprs> binders_of(const Nest& nest) {
  std::vector<Exprs> binders{nest.axes};
  for (Expr e : find_all(nest.value, Op::Reduce)) binders.push_back(reduction_of(e).axes);
  return binders;
}

/// The nest over `[begin, begin + length)` of one axis, where `known` holds.
Nest part_of(const Nest& nest, Expr axis, Expr begin, Expr length, Substitution known) {
  const Expr own = length == Expr(1) ? Expr(0) : axis.context()->axis(length);
  Exprs axes = nest.axes;
  std::ranges::replace(axes, axis, own);
  std::erase(axes, Expr(0));
  known[axis] = begin + own;
  return replaced(nest, axes, known);
}

void cut_at_guards(const Nest& nest, std::vector<Nest>& pieces) {
  const std::vector<Exprs> binders = binders_of(nest);
  const auto is_only_ours = [&](Expr axis) {
    return contains(nest.axes, axis) &&
           std::ranges::count_if(binders, [&](const Exprs& b) { return contains(b, axis); }) == 1;
  };
  for (Expr read : pieces.size() < kMostPieces ? reads_in(nest.value) : Exprs()) {
    for (Expr condition : conjuncts(guard_of(read))) {
      const Exprs axes = axes_in(condition);
      if (condition.op() == Op::Eq || axes.size() != 1 || !is_only_ours(axes[0])) continue;
      const auto [stride, offset] = *linear_in(margin_of(condition), axes[0]);
      const bool rises = stride == Expr(1);
      if (!rises && stride != Expr(-1)) continue;
      const Expr extent = extent_of(axes[0]);
      const Expr edge = clamp(rises ? -offset : offset + 1, 0, extent);
      if (edge != Expr(0))
        cut_at_guards(part_of(nest, axes[0], 0, edge, {{condition, boolean(!rises)}}), pieces);
      if (edge != extent) {
        cut_at_guards(part_of(nest, axes[0], edge, extent - edge, {{condition, boolean(rises)}}),
                      pieces);
      }
      return;
    }
  }
  pieces.push_back(nest);
}

/// Every index that the nest's code will compute, but for the rows of look-ups.
Exprs indices_in(const Nest& nest) {
  Exprs indices{nest.position};
  for (Expr e : subexpressions({nest.value})) {
    if (e.op() == Op::Read) {
      const Expr row = row_of_look_up(e);
      indices.push_back(row.defined() ? substitute(position_read(e), {{cast(kIndex, row), 0}})
                                      : position_read(e));
    } else if (e.op() != Op::Reduce && !e.type().is_index()) {
      append(indices, filtered(e.args(), [](Expr arg) { return arg.type().is_index(); }));
    }
  }
  return indices;
}

/// Subscripts that divide may add up to a linear position only within their axes' own ranges.
bool keeps_positions(const Nest& nest, const Substitution& substitution) {
  return std::ranges::all_of(reads_in(nest.value), [&](Expr read) {
    const Exprs at = mapped(indices_of(read), [&](Expr i) { return substitute(i, substitution); });
    return flatten(at, tensor_of(read).shape()) == substitute(position_read(read), substitution);
  });
}

bool join_two_axes(Nest& nest) {
  const std::vector<Exprs> binders = binders_of(nest);
  const Exprs indices = indices_in(nest);
  const auto act_as_one = [&](Expr outer, Expr inner) {
    const auto binds_both = [&](const Exprs& b) {
      return contains(b, outer) == contains(b, inner);
    };
    return std::ranges::all_of(binders, binds_both) &&
           std::ranges::all_of(indices, [&](Expr index) {
             return linear_in(index, outer)->stride ==
                    linear_in(index, inner)->stride * extent_of(inner);
           });
  };
  for (const Exprs& axes : binders) {
    for (size_t n = 1; n < axes.size(); ++n) {
      const auto [outer, inner] = std::pair(axes[n - 1], axes[n]);
      if (!act_as_one(outer, inner)) continue;
      const Expr joined = inner.context()->axis(extent_of(outer) * extent_of(inner));
      const Substitution joining{{outer, 0}, {inner, joined}};
      if (!keeps_positions(nest, joining)) continue;
      Exprs own = nest.axes;
      std::erase(own, outer);
      std::ranges::replace(own, inner, joined);
      nest = replaced(nest, own, joining);
      return true;
    }
  }
  return false;
}

/// One long axis becomes a row for each partition, and what is left over.
std::vector<Nest> folded(const Nest& nest, int64_t partitions) {
  const auto is_plain = [](Expr e) {
    return e.op() != Op::Reduce &&
           (e.op() != Op::Read || (guard_of(e).is_true() && !row_of_look_up(e).defined()));
  };
  if (nest.axes.size() != 1 || proves(extent_of(nest.axes[0]) <= partitions) ||
      !std::ranges::all_of(subexpressions({nest.value}), is_plain))
    return {nest};
  const Expr axis = nest.axes[0];
  const Expr width = extent_of(axis) / partitions;
  const Expr row = axis.context()->axis(partitions);
  const Expr column = axis.context()->axis(width);
  std::vector<Nest> parts{replaced(nest, {row, column}, {{axis, row * width + column}})};
  if (const Expr rest = extent_of(axis) % partitions; rest != Expr(0))
    parts.push_back(part_of(nest, axis, width * partitions, rest, {}));
  return parts;
}

}  // namespace

Expr margin_of(Expr comparison) {
  return comparison.arg(1) - comparison.arg(0) - (comparison.op() == Op::Lt ? 1 : 0);
}

std::vector<Nest> nests_of(const fuse::Formula& formula, int64_t partitions) {
  const auto is_long = [](Expr axis) { return extent_of(axis) != Expr(1); };
  const Exprs at = mapped(formula.axes, [&](Expr axis) { return is_long(axis) ? axis : Expr(0); });
  std::vector<Nest> pieces;
  cut_at_guards({filtered(formula.axes, is_long), formula.value,
                 flatten(at, mapped(formula.axes, extent_of))},
                pieces);
  std::vector<Nest> nests;
  for (Nest& piece : pieces) {
    while (join_two_axes(piece)) {
    }
    piece.value = in_engine_operations(piece.value);
    append(nests, folded(piece, partitions));
  }
  return nests;
}

Dependences::Dependences(const Nest& nest) : reductions_(find_all(nest.value, Op::Reduce)) {
  std::unordered_set<Expr> used;
  for (Expr e : subexpressions({nest.value})) {
    for (Expr arg : e.args()) {
      if (!used.insert(arg).second) several_users_.insert(arg);
    }
  }
  std::unordered_map<Expr, int> owners;
  int loop = 0;
  for (Expr e : reductions_) {
    const Reduction fold = reduction_of(e);
    append(reduced_, fold.axes);
    if (is_product(e)) append(depth_, fold.axes);
    for (Expr value : fold.values) claim(value, loop, owners);
    ++loop;
  }
  claim(nest.value, loop, owners);
}

/// A value belongs to the first loop that needs it.
void Dependences::claim(Expr e, int loop, std::unordered_map<Expr, int>& owners) {
  if (e.is_literal() || e.type().is_index()) return;
  const auto [owner, is_new] = owners.try_emplace(e, loop);
  if (owner->second != loop) shared_.insert(e);
  if (!is_new || e.op() == Op::Reduce) return;
  for (Expr arg : e.args()) claim(arg, loop, owners);
}

const Exprs& Dependences::axes_of(Expr e) {
  if (const auto known = axes_.find(e); known != axes_.end()) return known->second;
  Exprs axes;
  if (is_var(e, VarKind::Axis)) axes.push_back(e);
  for (Expr arg : e.args()) {
    for (Expr axis : axes_of(arg)) add_unique(axes, axis);
  }
  if (e.op() == Op::Reduce) {
    for (Expr axis : reduction_of(e).axes) std::erase(axes, axis);
  }
  return axes_[e] = std::move(axes);
}

Expr Dependences::stand_in(Type type, const Exprs& axes) {
  const Expr var = axes.front().context()->local("folded", type);
  axes_[var] = axes;
  return var;
}

}  // namespace plait::schedule::tile
