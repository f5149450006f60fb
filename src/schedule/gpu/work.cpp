#include "schedule/gpu/work.hpp"

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule::gpu {

using namespace ir;

Assignments Work::finished(const Exprs& results) const {
  return transformed(writes, [&](Expr e) { return substitute(e, folds[0].results, results); });
}

Substitution point_at(const Exprs& axes, Expr position) {
  const Exprs values = unflatten(position, mapped(axes, extent_of));
  Substitution point;
  for (size_t i = 0; i < axes.size(); ++i) point[axes[i]] = values[i];
  return point;
}

Substitution operator+(Substitution a, const Substitution& b) {
  a.insert(b.begin(), b.end());
  return a;
}

Exprs placed(const Exprs& exprs, const Substitution& point) {
  return mapped(exprs, [&](Expr e) { return substitute(e, point); });
}

Assignments placed(const Assignments& assignments, const Substitution& point) {
  return transformed(assignments, [&](Expr e) { return substitute(e, point); });
}

void in_parts(Writer& out, const Work& work, Expr parts,
              const std::function<void(const Work&)>& schedule, int granule) {
  const auto split = [&] {
    const Expr all = ceil_div(volume(work.inner), granule);
    Work first = work;
    const Expr granules = max(ceil_div(all, parts), 1);
    first.part_span = granules * granule;
    first.part = out.context().axis(ceil_div(all, granules));
    first.axes.insert(first.axes.begin(), first.part);
    first.writes.clear();

    Work second = work;
    second.inner = {first.part};
    Reduction& merge = second.folds[0].reduction;
    merge.axes = second.inner;
    const Expr position = flatten(first.axes, mapped(first.axes, extent_of));
    // The memory is reserved whichever way the conditions go.
    const Expr count = select(parts > 1, volume(first.axes), 0);
    for (size_t i = 0; i < merge.values.size(); ++i) {
      const Expr result = work.folds[0].results[i];
      const Expr partials = out.global("partials", result.dtype(), count);
      first.writes.push_back({partials, position, result});
      merge.values[i] = cast(result.type(), load(partials, position));
    }
    schedule(first);
    schedule_merge(out, second);
  };
  out.when(parts > 1, split, [&] { schedule(work); });
}

Expr parts_to_fill(const Writer& out, const Work& work, Expr groups, int per_unit, int least) {
  return max(min(per_unit * out.gpu().units / max(groups, 1), volume(work.inner) / least), 1);
}

}  // namespace plait::schedule::gpu
