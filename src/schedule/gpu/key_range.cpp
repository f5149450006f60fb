#include "schedule/gpu/key_range.hpp"

#include <ranges>

#include "base/support.hpp"
#include "fuse/gpu/attention.hpp"
#include "ir/algebra.hpp"
#include "ir/ranges.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// The bound, for whichever row from `first` to `last` it lets see the most. It is true if that
/// cannot be told.
Expr loosest(Expr bound, const Exprs& rows, Expr first, Expr last) {
  for (const Expr axis : std::views::reverse(rows)) {
    const Expr extent = extent_of(axis);
    const auto line = linear_in(slack_of(bound), axis);
    if (!line || !line->stride.is_literal()) return boolean(true);
    const Expr wraps = axis == rows.front() ? boolean(false) : first / extent < last / extent;
    const Expr end = line->stride.bits() > 0 ? select(wraps, extent - 1, last % extent)
                                             : select(wraps, 0, first % extent);
    bound = substitute(bound, {{axis, end}});
    if (bound.is_literal()) return boolean(true);
    first = first / extent;
    last = last / extent;
  }
  return bound;
}

/// Names an index from 0 to `most`, in a way that lets it have 32 bits even if it comes from data.
Expr confined(Writer& out, const char* name, Expr value, Expr most) {
  const Expr var = out.context().local(name, kIndex, 0, most + 1);
  out.add(Let{var, clamp(value, 0, most), true});
  return var;
}

}  // namespace

KeyRange::KeyRange(Writer& out, const Work& work) : out_(out), key_(work.inner[0]) {
  const Expr value = fuse::without_scale(work.attention.value().values.value).rest;
  const Exprs hide_values = bounds_on(value, key_, literal(value.type(), 0));
  for (const Expr bound : bounds_on(work.folds[0].reduction.values[0], key_, lowest(DType::F32))) {
    if (find_all(bound, Op::Reduce).empty())
      (contains(hide_values, bound) ? certain_ : tested_).push_back(bound);
  }
  if (!tested_.empty()) test_values(work);
}

void KeyRange::test_values(const Work& work) {
  const fuse::AttentionProducts& products = work.attention.value();
  // A causal mask hides only as many keys as there are queries, and a window any number.
  const bool is_window = interval_of(tested_, key_).value().begin != Expr(0);
  const Expr hidden = is_window ? extent_of(key_) : volume(products.queries.side);
  const Expr pays = hidden >= out_.tuning().fewest_keys_to_skip;
  if (pays.is_false()) return tested_.clear();

  const Combiner larger = [](const Exprs& a, const Exprs& b) { return Exprs{max(a[0], b[0])}; };
  Reduction fold = make_fold(out_.context(), {literal(DType::F32, 0)}, larger);
  fold.axes = {key_};
  append(fold.axes, products.values.side);
  fold.values = {abs(products.values.value)};
  const Expr largest = out_.context().local("largest", DType::F32);
  const Expr results = out_.global("largest", DType::F32, volume(products.batch));
  const Expr position = flatten(products.batch, mapped(products.batch, extent_of));
  out_.when(pays, [&] {
    schedule_reduction(
        out_, {products.batch, fold.axes, {{fold, {largest}}}, {{results, position, largest}}});
  });
  is_finite_ = load(results, position, pays, highest(DType::F32)) < highest(DType::F32);
}

Steps KeyRange::narrow(const Steps& steps, int keys, const TilePlace& place, int rows) const {
  if (certain_.empty() && tested_.empty()) return steps;
  const Expr last_row = min(place.first_row + rows, volume(place.rows)) - 1;
  const Interval all{0, extent_of(key_)};
  const auto within = [&](const Exprs& bounds) {
    const Exprs loose = mapped(
        bounds, [&](Expr bound) { return loosest(bound, place.rows, place.first_row, last_row); });
    const Exprs known = filtered(loose, [](Expr bound) { return !bound.is_literal(); });
    return interval_of(known, key_).value_or(all);
  };
  const Interval certain = within(certain_);
  const Interval tested = within(tested_);
  const Expr begin = max(certain.begin, select(is_finite_, tested.begin, all.begin));
  const Expr end = min(certain.end, select(is_finite_, tested.end, all.end));

  const Expr total = ceil_div(all.end, keys);
  const Expr first =
      confined(out_, "first", max(substitute(begin, place.batch) / keys, steps.first), total);
  const Expr after = min(ceil_div(substitute(end, place.batch), keys), steps.first + steps.count);
  return {first, confined(out_, "steps", after - first, total)};
}

}  // namespace plait::schedule::gpu
