#include "schedule/cpu/ranges.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// A shorter axis gains less than it loses by having bounds that are not literals.
constexpr int64_t kLongestWhole = 64;
/// Ranges start and end at multiples of this, so that they leave no part of a vector over.
constexpr int64_t kGrain = 16;

Exprs axes_in(const Interval& interval) {
  return filtered(subexpressions({interval.begin, interval.end}),
                  [](Expr e) { return is_var(e, VarKind::Axis); });
}

Exprs reads_of(const Interval& interval) {
  return filtered(subexpressions({interval.begin, interval.end}),
                  [](Expr e) { return e.op() == Op::Read; });
}

/// A loop over whole grains that covers `interval` at every point of `box`.
Loop hull(Block& block, Expr axis, const Interval& interval, const Loops& box, int64_t grain) {
  Context& context = *axis.context();
  const Expr extent = extent_of(axis);
  const Expr least = context.local("least", kIndex);
  const Expr most = context.local("most", kIndex);
  block.emplace_back(Let{least, extent, true});
  block.emplace_back(Let{most, 0, true});
  If any{.condition = extent > 0};
  nest(any.then, box, {}, {interval.begin, interval.end}, [&](Block& body, const Exprs& at) {
    body.emplace_back(Assign{{least, most}, {min(least, at[0]), max(most, at[1])}});
  });
  block.emplace_back(std::move(any));

  const Expr first = context.local("first", kIndex, 0, extent / grain + 1);
  block.emplace_back(Let{first, max(least, 0) / grain});
  const Expr begin = first * grain;
  const Expr end = min(ceil_div(most, kGrain) * kGrain, extent);
  const Expr length = context.local("length", kIndex, 0, extent + 1);
  block.emplace_back(Let{length, select(least < most, end - begin, 0)});
  return {axis, begin, begin + length};
}

}  // namespace

Ranges::Ranges(const std::vector<fuse::Stage>& stages) : stages_(stages) {
  for (const fuse::Stage& stage : std::views::reverse(stages)) {
    ByAxis& own = needed_[stage.tensor];
    for (int dim = 0; dim < stage.tensor.rank(); ++dim) {
      const Expr axis = stage.tensor.axes()[dim];
      const bool is_all = own.contains(axis) && own.at(axis) == Interval{0, extent_of(axis)};
      if (is_all || !stage.spans[dim].is_whole()) own.erase(axis);
    }
    if (is_reduction(stage.tensor)) add_range_of_terms(stage);
    std::erase_if(own, [&](const auto& entry) { return !is_known_to(stage, entry.second); });
    for (const Expr read : reads_in(stage.tensor.body())) {
      if (is_temporary(tensor_of(read))) pass_on(read, stage.tensor);
    }
    for (const auto& [axis, range] : own) {
      for (const Expr read : reads_of(range)) need_whole(tensor_of(read));
    }
  }
}

bool Ranges::is_temporary(Tensor tensor) const {
  const auto stage = std::ranges::find(stages_, tensor, &fuse::Stage::tensor);
  return stage != stages_.end() && !stage->is_result;
}

/// Whether all that its bounds read is at hand by the stage's turn. They may come from the formula
/// of another kernel's result, and what only that kernel reads may be gone, or never stored.
bool Ranges::is_known_to(const fuse::Stage& stage, const Interval& interval) const {
  const auto is_ready = [&](Expr read) {
    const auto source = std::ranges::find(stages_, tensor_of(read), &fuse::Stage::tensor);
    if (source == stages_.end()) {
      return std::ranges::any_of(stages_, [&](const fuse::Stage& other) {
        return contains(other.tensor.operands(), tensor_of(read));
      });
    }
    for (size_t dim = 0; dim < source->spans.size(); ++dim) {
      const int own = position_of(stage.tensor.axes(), indices_of(read)[dim]);
      if (source->spans[dim] != (own >= 0 ? stage.spans[own] : fuse::Span())) return false;
    }
    return &*source < &stage;
  };
  return std::ranges::all_of(reads_of(interval), is_ready);
}

void Ranges::add_range_of_terms(const fuse::Stage& stage) {
  const Reduction fold = reduction_of(stage.tensor.body());
  const auto c = as_packed(stage.tensor);
  if (c && (c->depth.size() > 1 || c->weight != c->b)) return;
  for (const Expr axis : fold.axes) {
    if (proves(extent_of(axis) <= kLongestWhole)) continue;
    // Alone, a reduction's loops are cut where its conditions change, and keep their literals.
    const bool reads_temporary = std::ranges::any_of(reads_in(fold.values[0]), [&](Expr read) {
      return is_temporary(tensor_of(read)) && contains(indices_of(read), axis);
    });
    if (!c && extent_of(axis).is_literal() && !reads_temporary) continue;
    if (const auto range = range_of_terms(stage.tensor, axis)) needed_[stage.tensor][axis] = *range;
  }
}

std::optional<Interval> Ranges::needed_by(Expr read, int dim, Tensor reader) const {
  const Expr index = indices_of(read)[dim];
  const ByAxis& ranges = needed_.at(reader);
  if (ranges.contains(index)) return ranges.at(index);
  if (index.op() == Op::FloorDiv && index.arg(1).is_literal() && ranges.contains(index.arg(0))) {
    const auto& [begin, end] = ranges.at(index.arg(0));
    return Interval{begin / index.arg(1), ceil_div(end, index.arg(1))};
  }
  if (!is_var(index, VarKind::Axis) || proves(extent_of(index) <= kLongestWhole)) return {};
  return interval_of(bounds_on(guard_of(read), index, boolean(false)), index);
}

Interval Ranges::for_producer(const Interval& interval, Expr read) {
  const Tensor producer = tensor_of(read);
  Substitution renamed;
  for (const Expr axis : axes_in(interval)) {
    const int dim = position_of(indices_of(read), axis);
    if (dim >= 0 && producer.dim(dim) == extent_of(axis)) {
      renamed[axis] = producer.axes()[dim];
      continue;
    }
    Expr& stranger = strangers_[axis];
    if (!stranger.defined()) stranger = axis.context()->axis(extent_of(axis));
    renamed[axis] = stranger;
  }
  return {substitute(interval.begin, renamed), substitute(interval.end, renamed)};
}

void Ranges::need_whole(Tensor tensor) {
  for (const Expr axis : tensor.axes()) needed_[tensor][axis] = {0, extent_of(axis)};
}

void Ranges::pass_on(Expr read, Tensor reader) {
  const Tensor producer = tensor_of(read);
  for (int dim = 0; dim < producer.rank(); ++dim) {
    const auto part = needed_by(read, dim, reader);
    const Interval own = part ? for_producer(*part, read) : Interval{0, producer.dim(dim)};
    const Interval all{0, producer.dim(dim)};
    Interval& so_far = needed_[producer].try_emplace(producer.axes()[dim], own).first->second;
    so_far = so_far == all || own == all
                 ? all
                 : Interval{min(so_far.begin, own.begin), max(so_far.end, own.end)};
  }
}

Loops Ranges::narrow(Block& block, Tensor stage, Loops& loops,
                     const std::function<Expr(Expr)>& with_loads) const {
  const ByAxis& ranges = needed_.at(stage);
  const auto c = as_packed(stage);
  const Loops tile = loops;
  Loops reduced;
  for (const Expr axis : loop_axes(stage)) {
    if (!ranges.contains(axis)) continue;
    const Interval& range = ranges.at(axis);
    const Loops box = mapped(axes_in(range), [&](Expr other) {
      const int dim = position_of(stage.axes(), other);
      return dim >= 0 ? tile[dim] : Loop{other, 0, extent_of(other)};
    });
    // A contraction's columns start at a panel's edge.
    const int64_t grain = c && axis == c->column ? std::lcm<int64_t>(c->width, kGrain) : kGrain;
    const Loop loop =
        hull(block, axis, {with_loads(range.begin), with_loads(range.end)}, box, grain);
    const int dim = position_of(stage.axes(), axis);
    (dim >= 0 ? loops[dim] : reduced.emplace_back()) = loop;
  }
  return reduced;
}

}  // namespace plait::schedule
