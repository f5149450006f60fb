// One fold. Threads go along whichever axis is contiguous: the inner one (rows.cpp), or else the
// outer one, here. If the results alone cannot fill the device, the fold is split among a group's
// threads, and then among groups.
#include <algorithm>
#include <bit>

#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"
#include "schedule/gpu/tuples.hpp"
#include "schedule/gpu/work.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// No thread adds more than this many values in a row, which bounds the rounding error of a sum.
constexpr int kLongestRun = 2048;

int lanes_for(const Work& work) {
  return work.axes.empty() ? 1 : lanes_dividing(extent_of(work.axes.back()), 4);
}

/// Each group has `sharers` threads for each of its results.
void by_columns(Writer& out, const Work& work, int sharers) {
  const int width = lanes_for(work);
  const Expr runs = *exact_quotient(volume(work.axes), width);
  const Grid grid{{kGroupThreads / sharers, sharers, 1}};
  out.kernel(ceil_div(runs, grid.extents[0]), kGroupThreads, [&] {
    const Reduction& fold = work.folds[0].reduction;
    const Expr own = out.group() * grid.extents[0] + grid.coordinate(out.thread(), 0);
    const Tuples tuples(out, fold, width);
    out.within("run", own, runs, [&](Expr run) {
      const Expr start = substitute(work.start(), point_at(work.axes, run * width));
      const auto step = [&](Expr count) {
        const Expr offset = count * sharers + grid.coordinate(out.thread(), 1);
        out.within("k", start + offset, volume(work.inner), [&](Expr k) {
          const Lanes lanes(out, width);
          const Substitution point =
              point_at(work.axes, run * width + lanes.slot()) + point_at(work.inner, k);
          lanes.each(placed(fold.values, point),
                     [&](Expr slot, const Exprs& values) { tuples.add(slot, values); });
        });
      };
      const Expr steps = ceil_div(work.span(), sharers);
      if (steps.integer().value_or(INT64_MAX) <= out.tuning().longest_unrolled) {
        out.unrolled(static_cast<int>(steps.bits()), step, "step");
      } else {
        out.repeat(steps, step, "step");
      }
    });

    const Slice slice = reduce_scatter(out, tuples, grid, 1);
    out.within("run", own, runs, [&](Expr run) {
      out.when(slice.first < width, [&] {
        const Lanes lanes(out, slice.tuples.count());
        const Substitution point = point_at(work.axes, run * width + slice.first + lanes.slot());
        lanes.write(placed(work.finished(slice.tuples.at(lanes.slot())), point));
      });
    });
  });
}

/// The threads for each result, when as many go side by side as may.
int sharers_for(const Writer& out, const Work& work) {
  const int64_t most = out.tuning().most_runs_abreast;
  const int64_t runs = (volume(work.axes) / lanes_for(work)).integer().value_or(most);
  const auto across = std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(runs, 1, most)));
  return std::min(kGroupThreads / static_cast<int>(across), Work::kGranule);
}

}  // namespace

void schedule_merge(Writer& out, const Work& work) {
  if (work.axes.empty()) return schedule_rows(out, work);
  const int short_row = out.tuning().short_row;
  const int resident = out.tuning().resident_groups * kGroupThreads;
  const bool is_short = volume(work.inner).integer().value_or(short_row) <= short_row;
  const bool is_few = volume(work.axes).integer().value_or(resident) < resident;
  by_columns(out, work, is_short && !is_few ? 1 : sharers_for(out, work));
}

void schedule_reduction(Writer& out, const Work& work) {
  const Expr length = volume(work.inner);
  const int short_row = out.tuning().short_row;
  const int resident = out.tuning().resident_groups;
  if (work.has_passes()) return schedule_rows(out, work);
  if (proves(length <= short_row)) return by_columns(out, work, 1);

  // A product comes here when it has few rows, whatever the hints say, so `b` is what is large.
  const Exprs values = work.product ? Exprs{work.product->b} : work.folds[0].reduction.values;
  if (fuse::runs_along(values, work.inner, work.axes)) {
    constexpr int kLeastPart = 16 * kGroupThreads;
    const Expr parts = max(parts_to_fill(out, work, volume(work.axes), resident, kLeastPart),
                           length / (kLongestRun * kGroupThreads));
    return in_parts(out, work, parts, [&](const Work& some) { schedule_rows(out, some); });
  }
  const int sharers = sharers_for(out, work);
  const Expr runs = volume(work.axes) / lanes_for(work);
  const Expr groups = ceil_div(runs, kGroupThreads / sharers);
  const Expr parts = max(parts_to_fill(out, work, groups, resident, 8 * sharers),
                         length / (kLongestRun * sharers));
  const Expr fills_device = runs >= out.gpu().units * resident * kGroupThreads;
  out.when((length <= 4 * short_row) | (fills_device & (length <= kLongestRun)),
           [&] { by_columns(out, work, 1); },
           [&] {
             in_parts(out, work, parts, [&](const Work& some) { by_columns(out, some, sharers); });
           });
}

}  // namespace plait::schedule::gpu
