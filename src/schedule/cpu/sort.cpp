// Sorts, of (rank, position) entries, where a rank is an integer that orders as its key should.
//
// A bar is a rank that as many keys reach as are to be kept. A first pass over a line finds a good
// one, and a second sieves the keys that reach it into a buffer, which is then sorted. If that
// fills up early, it is sorted and cut back, which gives a better bar. So a full sort and a
// selection are one algorithm, in linear time for any order of keys, and picking a few of many
// costs little more than reading them. If lines are few and long, their blocks are sorted apart,
// and then merged in pairs, with each merge shared among tasks.
#include "schedule/cpu/sort.hpp"

#include <bit>

#include "ir/algebra.hpp"
#include "schedule/cpu/ranks.hpp"
#include "schedule/cpu/sieve.hpp"
#include "schedule/indexed.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Room in the buffer beyond twice the entries kept, so that a short one is not sorted too often.
constexpr int64_t kSpareEntries = 16;

/// More leaders give a better bar, and take longer to search.
constexpr int64_t kLeadersPerEntry = 4;
/// The rows of keys that meet in registers before they meet their leaders.
constexpr int64_t kBandRows = 8;
/// Leaders come from a sample of about this many keys for each entry kept; but from at least one
/// band in `kSparsestSample`.
constexpr int64_t kSampledPerEntry = 1024;
constexpr int64_t kSparsestSample = 8;

/// In the units of `kTaskElements`.
Expr work_of(Expr length, Expr keep) { return length / 4 + 8 * keep; }

class SortWriter : MergeSort {
 public:
  SortWriter(Writer& writer, const Sort& sort, Expr keys, Expr result)
      : MergeSort(sort, keys, result),
        out_(writer),
        rounds_(std::bit_width(static_cast<unsigned>(writer.cpu().threads - 1))),
        is_split_(rounds_ == 0 ? boolean(false)
                               : (lines_ * 2 <= writer.cpu().threads) &
                                     (work_of(length_, sort.keep) >= 2 * kTaskElements)),
        blocks_(select(is_split_, 1 << rounds_, 1)),
        block_size_(part_size(length_, blocks_)),
        run_size_(min(sort.keep, block_size_)),
        position_type_(proves(length_ <= INT32_MAX) ? DType::I32 : DType::I64) {}

  void write() {
    if (!is_split_.is_false()) {
      // Each half ends in an entry that a merge may load but never uses.
      const Expr half = select(is_split_, lines_ * blocks_ * run_size_, 0) + 1;
      runs_ = {out_.global("ranks", rank_type_, 2 * half),
               out_.global("positions", position_type_, 2 * half), half};
    }
    out_.jobs(lines_ * blocks_, work_of(block_size_, run_size_), [&](Expr job) {
      sort_block(out_.let("line", job / blocks_), out_.let("block", job % blocks_));
    });
    out_.when(is_split_, [&] { out_.loop(0, rounds_, [&](Expr round) { merge_blocks(round); }); });
  }

 private:
  /// Gives the ranks of a line's keys at some positions, where those are active.
  using Ranks = std::function<Expr(Expr positions, Expr active)>;

  void sort_block(Expr line, Expr block) {
    const Expr plenty = 2 * sort_.keep + kSpareEntries;
    const Entries buffer =
        scratch_entries(out_, rank_type_, position_type_, min(block_size_, plenty + kSieveBatch));
    const Interval range = part_of(out_, length_, blocks_, block);
    const Expr first_key = out_.let("first_key", position_of(line, length_, 0));
    const Ranks rank_at = [&](Expr position, Expr active) {
      return rank_of(load(keys_, first_key + position * sort_.lines.inner, active, 0));
    };
    const Expr bar = first_bar(range, rank_at);
    const Expr next = out_.variable("next", range.begin);
    const Expr start = out_.variable("start", 0);
    const Expr held = out_.variable("held", 0);

    const auto admit_batch = [&] {
      // Once enough are held, a key that only ties with the bar comes after them all.
      const Expr is_short = held < sort_.keep;
      const Expr worst =
          out_.let("worst", select(is_short | eq(bar, lowest(rank_type_)), bar, bar - 1));
      const Sieved found = sieve(out_, {next, range.end}, keys_, [&](Expr at, Expr active) {
        return rank_at(at, active) <= worst;
      });
      out_.loop(0, found.count, [&](Expr nth) {
        const Expr position = out_.let("position", found.position(nth));
        const Expr rank = out_.let("rank", rank_at(position, boolean(true)));
        out_.add(Store{buffer.ranks, start + held, rank});
        out_.add(Store{buffer.positions, start + held, cast(position_type_, position)});
        out_.add(Assign{{held}, {held + cast(kIndex, is_short | (rank < bar))}});
      });
    };
    out_.loop_while(next < range.end, [&] {
      out_.loop_while((next < range.end) & (held < plenty), admit_batch);
      sort_entries(out_, buffer, start, held);
      out_.add(Assign{{held}, {min(held, sort_.keep)}});
      out_.add(Assign{{bar}, {load(buffer.ranks, start + held - 1)}});
    });

    const auto deliver = [&](const Sink& sink) {
      out_.loop(0, held, [&](Expr nth) { sink(nth, start + nth); });
    };
    out_.when(
        is_split_, [&] { deliver(into(buffer, runs_, run_start(line, block))); },
        [&] { deliver(into_result(buffer, line)); });
  }

  /// A variable. The keys are seen as a matrix, and a leader is the best in a column of it. Each is
  /// a different key, so a bar for the leaders is one for all. Columns run through the whole range,
  /// so it is good even if the best keys lie together.
  Expr first_bar(Interval range, const Ranks& rank_at) {
    const int lanes = out_.cpu().lanes(DType::I32);
    const Expr bar = out_.variable("bar", highest(rank_type_));
    const Expr size = range.end - range.begin;
    out_.when(size / lanes * lanes >= sort_.keep + sort_.keep / 2, [&] {
      const Expr wanted = max(ceil_div(kLeadersPerEntry * sort_.keep, lanes), 1) * lanes;
      const Expr leaders = out_.scratch("leaders", rank_type_, min(2 * wanted, block_size_));
      const Expr rows = out_.let("rows", max(size / wanted, 1));
      const Expr vectors = out_.let("vectors", size / rows / lanes);
      const Expr sparseness = clamp(size / (kSampledPerEntry * sort_.keep), 1, kSparsestSample);
      const Expr period = out_.let("period", sparseness * kBandRows);
      const auto columns = [&](Expr vector) { return vector * lanes + out_.context().lane(lanes); };
      out_.loop(0, vectors, [&](Expr vector) { out_.add(Store{leaders, columns(vector), bar}); });
      out_.loop(0, ceil_div(rows, period), [&](Expr band) {
        out_.loop(0, vectors, [&](Expr vector) {
          const Expr best = out_.variable("best", bar, lanes);
          out_.loop(band * period, min(band * period + kBandRows, rows), [&](Expr row) {
            const Expr at = range.begin + columns(row * vectors + vector);
            out_.add(Assign{{best}, {min(best, rank_at(at, boolean(true)))}});
          });
          out_.add(Store{leaders, columns(vector), min(load(leaders, columns(vector)), best)});
        });
      });
      out_.add(Assign{{bar}, {bound_of_lowest(out_, leaders, vectors * lanes, sort_.keep)}});
    });
    return bar;
  }

  /// Joins each pair of runs of 2^round blocks. Every block's task makes a share of the result.
  void merge_blocks(Expr round) {
    out_.tasks(lines_ * blocks_, [&](Expr task) {
      const Expr line = out_.let("line", task / blocks_);
      const Expr span = out_.let("span", cast(kIndex, 1 << cast(DType::I64, round)));
      const Expr share = out_.let("share", task % blocks_ % (2 * span));
      const Expr first = out_.let("first", task % blocks_ - share);
      const Expr source = out_.let("source", round % 2 * runs_.half);
      const auto run_at = [&](Expr block) {
        const Expr begin = out_.let("begin", source + run_start(line, block));
        const Expr keys = clamp(length_ - block * block_size_, 0, span * block_size_);
        return Interval{begin, out_.let("end", begin + min(keys, sort_.keep))};
      };
      const Interval left = run_at(first);
      const Interval right = run_at(first + span);
      const Expr count = min(left.end - left.begin + right.end - right.begin, sort_.keep);
      const Interval wanted = part_of(out_, out_.let("count", count), 2 * span, share);
      const Expr taken = taken_from_left(left, right, wanted.begin);
      const auto finish = [&](const Sink& sink) {
        merge(runs_, {left.begin + taken, left.end},
              {right.begin + wanted.begin - taken, right.end}, wanted, sink);
      };
      out_.when(
          eq(round, rounds_ - 1), [&] { finish(into_result(runs_, line)); },
          [&] { finish(into(runs_, runs_, runs_.half - source + run_start(line, first))); });
    });
  }

  /// How many of the first `count` entries of a merge come from its left run: a binary search.
  Expr taken_from_left(Interval left, Interval right, Expr count) {
    const Expr low = out_.variable("low", max(count - (right.end - right.begin), 0));
    const Expr high = out_.variable("high", min(count, left.end - left.begin));
    out_.loop_while(low < high, [&] {
      const Expr guess = out_.let("guess", (low + high) / 2);
      const Expr is_enough = load(runs_.ranks, right.begin + count - guess - 1) <
                             load(runs_.ranks, left.begin + guess);
      out_.add(
          Assign{{low, high}, {select(is_enough, low, guess + 1), select(is_enough, guess, high)}});
    });
    return low;
  }

  /// Gives the sink the entries of two runs in order, numbered as `wanted`. Ties go to the left.
  void merge(const Entries& entries, Interval left, Interval right, Interval wanted,
             const Sink& sink) {
    const Expr i = out_.variable("left", left.begin);
    const Expr j = out_.variable("right", right.begin);
    out_.loop(wanted.begin, wanted.end, [&](Expr nth) {
      const Expr is_less = load(entries.ranks, j) < load(entries.ranks, i);
      const Expr is_right = out_.let("is_right", (j < right.end) & (is_less | (i >= left.end)));
      sink(nth, out_.let("from", select(is_right, j, i)));
      const Expr step = cast(kIndex, is_right);
      out_.add(Assign{{i, j}, {i + 1 - step, j + step}});
    });
  }

  Sink into(const Entries& source, const Entries& target, Expr start) {
    return [=, this](Expr nth, Expr from) {
      out_.add(Store{target.ranks, start + nth, load(source.ranks, from)});
      out_.add(Store{target.positions, start + nth, load(source.positions, from)});
    };
  }

  Sink into_result(const Entries& source, Expr line) {
    const Expr start = out_.let("start", position_of(line, sort_.keep, 0));
    return [=, this](Expr nth, Expr from) {
      out_.add(Store{result_, start + nth * sort_.lines.inner,
                     cast(DType::I64, load(source.positions, from))});
    };
  }

  Expr run_start(Expr line, Expr block) const { return (line * blocks_ + block) * run_size_; }

  Writer& out_;
  int rounds_;  ///< Of merging, if lines are split.
  Expr is_split_;
  Expr blocks_;  ///< Of each line.
  Expr block_size_;
  Expr run_size_;  ///< The entries that a block keeps.
  DType position_type_;
  Entries runs_;
};

}  // namespace

void write_sort(Writer& writer, const Sort& sort, Expr keys, Expr result) {
  SortWriter(writer, sort, keys, result).write();
}

}  // namespace plait::schedule
