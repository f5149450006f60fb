// A team of neighbouring threads takes each row, in as many passes as there are folds, and one more
// for what is written along it. If the row is short enough, what later passes need of it stays in
// registers, so that softmax and the normalisations read memory once.
#include <algorithm>
#include <bit>
#include <unordered_set>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "schedule/gpu/tuples.hpp"
#include "schedule/gpu/work.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// A warp, for rows whose length is known only to be short.
constexpr int kSmallTeam = 32;

/// The largest parts of `roots` for which `wanted` holds.
Exprs outermost(const Exprs& roots, const std::function<bool(Expr)>& wanted) {
  Exprs found;
  std::unordered_set<Expr> seen;
  for (Exprs pending = roots; !pending.empty();) {
    const Expr e = pending.back();
    pending.pop_back();
    if (e.args().empty() || !seen.insert(e).second) continue;
    if (wanted(e)) {
      found.push_back(e);
    } else {
      append(pending, e.args());
    }
  }
  return found;
}

class Rows {
 public:
  /// With `steps` of 0, rows may have any length and nothing is held.
  Rows(Writer& out, const Work& work, int team, int width, int steps)
      : out_(out), work_(work), team_(team), width_(width), steps_(steps) {
    for (const fuse::Fold& fold : work.folds) passes_.push_back(fold.reduction.values);
    passes_.push_back(
        mapped(work.wide_writes, [](const Assignment& write) { return write.value; }));
  }

  void write() {
    const Expr rows = volume(work_.axes);
    const int teams = std::max(out_.tuning().row_threads / team_, 1);
    out_.kernel(ceil_div(rows, teams), teams * team_, [&] {
      // Teams beyond the last row repeat it, since they have barriers to reach.
      const Expr own = out_.group() * teams + out_.thread() / team_;
      exists_ = own < rows;
      known_ = point_at(work_.axes, out_.index("row", min(own, rows - 1), rows));
      for (size_t pass = 0; pass < work_.folds.size(); ++pass) fold(pass);
      out_.when(exists_, [&] { finish(); });
    });
  }

 private:
  using Step = std::function<void(const Lanes&, const Substitution& point, Expr held)>;

  /// Runs `body` on each run of the row that is this thread's. `held` is where the run's first
  /// element is among those that the thread holds.
  void along_row(const Step& body) {
    const Expr runs = *exact_quotient(volume(work_.inner), width_);
    const Expr first = *exact_quotient(substitute(work_.start(), known_), width_);
    const auto step = [&](Expr count) {
      const Expr offset = count * team_ + out_.thread() % team_;
      const Expr end = work_.part.defined() ? min(first + work_.span() / width_, runs) : runs;
      out_.within("run", first + offset, end, [&](Expr run) {
        const Lanes lanes(out_, width_);
        Substitution point = known_ + point_at(work_.inner, run * width_ + lanes.slot());
        for (const auto& [value, array] : held_)
          point[value] = load(array, count * width_ + lanes.slot());
        body(lanes, point, count * width_);
      });
    };
    if (steps_ > 0) {
      out_.unrolled(steps_, step, "step");
    } else {
      out_.repeat(ceil_div(work_.span(), team_ * width_), step, "step");
    }
  }

  /// What a pass computes along the row that a later one needs again.
  Exprs to_hold(size_t pass) const {
    if (steps_ == 0) return {};
    const Exprs computed = subexpressions(passes_[pass]);
    Exprs later;
    for (size_t next = pass + 1; next < passes_.size(); ++next) append(later, passes_[next]);
    const Exprs shared = outermost(later, [&](Expr e) {
      return held_.contains(e) || (contains(computed, e) && e.node().reads &&
                                   !e.type().is_index() && depends_on_any(e, work_.inner));
    });
    return filtered(shared, [&](Expr e) { return !held_.contains(e); });
  }

  /// Computes what a pass needs of earlier results, once for the row.
  void hoist(size_t pass) {
    const auto is_per_row = [&](Expr e) {
      return e.type().is_float() && !depends_on_any(e, work_.inner) && !e.node().reads;
    };
    for (Expr e : outermost(passes_[pass], is_per_row)) {
      if (!known_.contains(e)) known_[e] = out_.let("factor", substitute(e, known_));
    }
  }

  void fold(size_t pass) {
    const auto& [reduction, results] = work_.folds[pass];
    hoist(pass);
    const Exprs kept = to_hold(pass);
    const Exprs arrays =
        mapped(kept, [&](Expr e) { return out_.registers("held", e.dtype(), steps_ * width_); });
    Exprs values = reduction.values;
    append(values, kept);
    const Tuples partial(out_, reduction, 1);
    along_row([&](const Lanes& lanes, const Substitution& point, Expr held) {
      lanes.each(placed(values, point), [&](Expr slot, const Exprs& at) {
        Substitution stored;
        for (size_t i = 0; i < kept.size(); ++i) {
          const Expr value = at[results.size() + i];
          out_.store(arrays[i], held + slot, substitute(value, stored));
          stored[value] = load(arrays[i], held + slot);
        }
        partial.add(0, placed(Exprs(at.begin(), at.begin() + std::ssize(results)), stored));
      });
    });
    for (size_t i = 0; i < kept.size(); ++i) held_[kept[i]] = arrays[i];
    fold_across(out_, partial, team_);
    for (size_t i = 0; i < results.size(); ++i) known_[results[i]] = partial.at(0)[i];
  }

  void finish() {
    if (!work_.writes.empty()) {
      out_.when(eq(out_.thread() % team_, 0),
                [&] { Lanes(out_, 1).write(placed(work_.writes, known_)); });
    }
    if (work_.wide_writes.empty()) return;
    hoist(work_.folds.size());
    along_row([&](const Lanes& lanes, const Substitution& point, Expr) {
      lanes.write(placed(work_.wide_writes, point));
    });
  }

  Writer& out_;
  const Work& work_;
  int team_;
  int width_;
  int steps_;
  std::vector<Exprs> passes_;  ///< The values that each computes.
  Expr exists_;
  /// The row's axes, the results so far, and what has been hoisted.
  Substitution known_;
  /// The registers of each value that is held.
  Substitution held_;
};

}  // namespace

void schedule_rows(Writer& out, const Work& work) {
  const int width = lanes_dividing(volume(work.inner), 4);
  const auto rows = [&](int team, int steps) {
    return
        [&, team, steps] { Rows(out, work, team, width, work.has_passes() ? steps : 0).write(); };
  };
  const Expr runs = ceil_div(work.span(), width);
  if (runs.is_literal()) {
    // A few rows take least time with all their loads in flight at once.
    const bool are_few = hinted(volume(work.axes)) <= 2 * out.gpu().units;
    const int runs_per_thread = are_few ? 1 : 4;
    const auto wanted =
        std::clamp<int64_t>(ceil_div(runs.bits(), runs_per_thread), 1, kGroupThreads);
    const auto team = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(wanted)));
    const int64_t steps = ceil_div(runs.bits(), team);
    return rows(team, steps * width <= out.tuning().most_held ? static_cast<int>(steps) : 0)();
  }
  if (work.part.defined()) return rows(kGroupThreads, 0)();
  const int steps = out.tuning().most_held / 2 / width;
  out.choose(
      {{runs <= kSmallTeam * steps, rows(kSmallTeam, steps)},
       {boolean(work.has_passes()) & (runs <= kGroupThreads * steps), rows(kGroupThreads, steps)},
       {boolean(true), rows(kGroupThreads, 0)}});
}

}  // namespace plait::schedule::gpu
