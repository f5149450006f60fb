// Sorts: a bottom-up merge sort of (rank, position) entries. Threads share a merge by its output:
// each finds by bisection where its few entries start in the two runs, and merges those alone.
//
// A group sorts a tile of a line in shared memory, or several lines if they are short. The tiles of
// a longer line are then merged in pairs, with a launch for each doubling. No run holds more
// entries than are to be kept, so once runs are that long, each round costs half the last.
#include "schedule/gpu/sort.hpp"

#include "ir/algebra.hpp"
#include "schedule/gpu/counting.hpp"
#include "schedule/indexed.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// A thread's entries. It is odd, so that neighbours write to different banks; and two tiles of
/// the widest entries fit in 32 KB.
constexpr int kShare = 5;
constexpr int kTile = kShare * kGroupThreads;

/// Two halves, which passes read and write by turns.
struct Entries {
  Expr ranks;
  Expr positions;
};

struct Run {
  Expr start;
  Expr count;
};

class SortWriter : MergeSort {
 public:
  SortWriter(Writer& out, const Sort& sort, Expr keys, Expr result)
      : MergeSort(sort, keys, result),
        out_(out),
        is_long_(length_ > kTile),
        tiles_(is_long_.is_false() ? Expr(1) : ceil_div(length_, kTile)),
        kept_(min(sort.keep, kTile)),
        half_(lines_ * tiles_ * kept_) {}

  void write() {
    require_short(out_, length_,
                  "a GPU sorts at most {limit} keys together, but there are {found}");
    if (!is_long_.is_false()) {
      const Expr count = select(is_long_, 2 * half_, 0);
      runs_ = {out_.global("ranks", rank_type_, count),
               out_.global("positions", DType::I32, count)};
    }
    sort_tiles();
    out_.when(is_long_, [&] { merge_tiles(); });
  }

 private:
  /// A team of threads takes each tile.
  void sort_tiles() {
    const Expr team = at_least(out_, "team", min(ceil_div(length_, kShare), kGroupThreads), 1);
    const Expr teams = at_least(out_, "teams", min(kGroupThreads / team, lines_ * tiles_), 1);
    const auto threads = static_cast<int>((team * teams).integer().value_or(kGroupThreads));
    const int half = threads * kShare;
    out_.kernel(ceil_div(lines_ * tiles_, teams), threads, [&] {
      const Entries buffer{out_.shared("ranks", rank_type_, 2 * half),
                           out_.shared("positions", DType::I32, 2 * half)};
      const Expr seat = out_.index("seat", out_.thread() / team, threads);
      const Expr member = out_.index("member", out_.thread() % team, team);
      const Expr job = out_.group() * teams + seat;
      const Expr line = at_least(out_, "line", job / tiles_, 0);
      const Expr tile = out_.index("tile", job % tiles_, tiles_);
      // Threads without a tile still have to reach the barriers.
      const Expr has_tile = (seat < teams) & (line < lines_);
      const Expr keys =
          out_.index("keys", select(has_tile, min(length_ - tile * kTile, kTile), 0), kTile + 1);
      const Expr origin = seat * team * kShare;
      const Expr own = member * kShare;

      sort_share(buffer, line, tile * kTile + own, keys - own);
      out_.barrier();
      const Expr span = cursor(out_, "span", kShare, 1, 2 * kTile);
      const Expr source = cursor(out_, "source", 0, 0, half);
      out_.loop_while(span < team * kShare, [&] {
        const Expr first = out_.index("first", own / (2 * span) * (2 * span), kTile);
        const auto run_at = [&](Expr offset) {
          return run_of(source + origin + offset, keys - offset, span);
        };
        merge(buffer, {run_at(first), run_at(first + span)}, own - first,
              into(buffer, buffer, half - source + origin + first));
        out_.barrier();
        out_.add(Assign{{span, source}, {2 * span, half - source}});
      });

      out_.repeat(kShare, [&](Expr turn) {
        out_.within("nth", turn * team + member, min(keys, sort_.keep), [&](Expr nth) {
          deliver(buffer, line, !is_long_, job * kept_)(nth, source + origin + nth);
        });
      });
    });
  }

  /// Puts this thread's keys, of which there may be fewer than a share, in order in the buffer.
  void sort_share(const Entries& buffer, Expr line, Expr first, Expr count) {
    const Expr ranks = out_.registers("own", rank_type_, kShare);
    out_.unrolled(kShare, [&](Expr i) {
      const Expr key = load(keys_, position_of(line, length_, first + i), i < count, 0);
      const Expr rank = rank_of(out_.let("key", key));
      out_.store(ranks, i, select(i < count, rank, highest(rank_type_)));
    });
    out_.unrolled(kShare, [&](Expr i) {
      Expr place = out_.thread() * kShare;
      for (int j = 0; j < kShare; ++j) {
        const Expr other = load(ranks, j);
        const Expr is_earlier = select(j < i, other <= load(ranks, i), other < load(ranks, i));
        place = place + select(is_earlier, 1, 0);
      }
      place = out_.let("place", place);
      out_.store(buffer.ranks, place, load(ranks, i));
      out_.store(buffer.positions, place, first + i);
    });
  }

  /// A run lies where its first tile's did.
  void merge_tiles() {
    const Expr done = out_.variable("done", 1);
    const Expr turn = out_.variable("turn", 0);
    out_.loop_while(done < tiles_, [&] {
      const Expr span = at_least(out_, "span", done, 1);
      const Expr source = at_least(out_, "source", turn * half_, 0);
      const Expr target = at_least(out_, "target", half_ - source, 0);
      const Expr pairs = at_least(out_, "pairs", ceil_div(tiles_, 2 * span), 1);
      const Expr shares =
          at_least(out_, "shares", ceil_div(min(sort_.keep, 2 * span * kTile), kShare), 1);
      thread_for_each(out_, "job", lines_ * pairs * shares, [&](Expr job) {
        const Expr pair = at_least(out_, "pair", job / shares, 0);
        const Expr line = out_.index("line", pair / pairs, lines_);
        const Expr first = out_.index("first", pair % pairs * 2 * span, tiles_);
        const auto start_of = [&](Expr tile) { return (line * tiles_ + tile) * kept_; };
        const auto run_at = [&](Expr tile) {
          return run_of(source + start_of(tile), length_ - tile * kTile, span * kTile);
        };
        merge(runs_, {run_at(first), run_at(first + span)}, job % shares * kShare,
              deliver(runs_, line, eq(pairs, 1), target + start_of(first)));
      });
      out_.add(Assign{{done, turn}, {2 * done, 1 - turn}});
    });
  }

  /// What is kept of the next `span` keys, when only so many are left in the line or tile.
  Run run_of(Expr start, Expr left, Expr span) {
    return {at_least(out_, "start", start, 0),
            at_least(out_, "count", clamp(left, 0, min(span, sort_.keep)), 0)};
  }

  /// Gives the sink one share of the merge of two runs, from entry `first`. Ties go to the left.
  void merge(const Entries& entries, const std::pair<Run, Run>& runs, Expr first,
             const Sink& sink) {
    const Run& left = runs.first;
    const Run& right = runs.second;
    const Expr total = min(left.count + right.count, sort_.keep);
    const auto rank_at = [&](const Run& run, Expr i, Expr guard = boolean(true)) {
      return load(entries.ranks, run.start + i, guard, 0);
    };
    out_.within("merged", first, total, [&](Expr merged) {
      // How many of the entries so far are the left run's.
      const Expr taken = cursor(out_, "taken", max(merged - right.count, 0), 0, left.count);
      const Expr most = cursor(out_, "most", min(merged, left.count), 0, left.count);
      out_.loop_while(taken < most, [&] {
        const Expr guess = at_least(out_, "guess", (taken + most) / 2, 0);
        const Expr is_enough =
            out_.let("is_enough", rank_at(right, merged - guess - 1) < rank_at(left, guess));
        out_.add(Assign{{taken, most},
                        {select(is_enough, taken, guess + 1), select(is_enough, guess, most)}});
      });
      out_.loop(merged, min(merged + kShare, total), [&](Expr nth) {
        const Expr other = nth - taken;
        const Expr has_both = (taken < left.count) & (other < right.count);
        const Expr is_less = rank_at(right, other, has_both) < rank_at(left, taken, has_both);
        const Expr is_right = out_.let("is_right", is_less | (taken >= left.count));
        sink(nth, out_.let("from", select(is_right, right.start + other, left.start + taken)));
        out_.add(Assign{{taken}, {select(is_right, taken, taken + 1)}});
      });
    });
  }

  Sink into(const Entries& source, const Entries& target, Expr start) {
    return [=, this](Expr nth, Expr from) {
      out_.store(target.ranks, start + nth, load(source.ranks, from));
      out_.store(target.positions, start + nth, load(source.positions, from));
    };
  }

  /// Into the result if the run is the whole line, and otherwise into the runs at `start`.
  Sink deliver(const Entries& source, Expr line, Expr is_whole, Expr start) {
    return [=, this](Expr nth, Expr from) {
      const Expr to = position_of(line, sort_.keep, nth);
      out_.when(
          is_whole, [&] { out_.store(result_, to, load(source.positions, from)); },
          [&] { into(source, runs_, start)(nth, from); });
    };
  }

  Writer& out_;
  Expr is_long_;
  Expr tiles_;  ///< Of each line.
  Expr kept_;   ///< Of each tile.
  Expr half_;   ///< Of `runs_`.
  Entries runs_;
};

}  // namespace

void write_sort(Writer& out, const Sort& sort, Expr keys, Expr result) {
  SortWriter(out, sort, keys, result).write();
}

}  // namespace plait::schedule::gpu
