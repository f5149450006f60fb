// Sorts: a bottom-up merge sort of (rank, position) entries, where a rank is an integer that orders
// as its key should.
//
// Entries gather in a buffer of about twice the number to keep. When it is full it is sorted and
// cut back, and from then on only keys that beat the last one kept are let in. So a full sort and a
// selection are one algorithm, of O(length * log keep) steps, and picking a few of many mostly
// costs one comparison for each. If lines are few and long, their blocks are sorted apart, and then
// merged in pairs, with each merge shared among tasks.
#include "schedule/cpu/sort.hpp"

#include <bit>

#include "schedule/indexed.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Room in the buffer beyond twice the entries kept, so that a short one is not sorted too often.
constexpr int64_t kSpareEntries = 16;

/// Two halves, which passes read and write by turns. Each ends in an entry that a merge may load
/// but never uses.
struct Entries {
  Expr ranks;
  Expr positions;
  Expr half;
};

class SortWriter : MergeSort {
 public:
  SortWriter(Writer& writer, const Sort& sort, Expr keys, Expr result)
      : MergeSort(sort, keys, result),
        out_(writer),
        rounds_(std::bit_width(static_cast<unsigned>(writer.cpu().threads - 1))),
        is_split_(rounds_ == 0 ? boolean(false)
                               : (lines_ * 2 <= writer.cpu().threads) & (length_ >= kTaskElements)),
        blocks_(select(is_split_, 1 << rounds_, 1)),
        block_size_(part_size(length_, blocks_)),
        run_size_(min(sort.keep, block_size_)) {}

  void write() {
    if (!is_split_.is_false()) {
      const Expr half = select(is_split_, lines_ * blocks_ * run_size_, 0) + 1;
      runs_ = {out_.global("ranks", rank_type_, 2 * half),
               out_.global("positions", DType::I64, 2 * half), half};
    }
    constexpr int kStepsPerKey = 4;
    out_.jobs(lines_ * blocks_, block_size_ * kStepsPerKey, [&](Expr job) {
      sort_block(out_.let("line", job / blocks_), out_.let("block", job % blocks_));
    });
    out_.when(is_split_, [&] { out_.loop(0, rounds_, [&](Expr round) { merge_blocks(round); }); });
  }

 private:
  void sort_block(Expr line, Expr block) {
    const Expr capacity = min(block_size_, 2 * sort_.keep + kSpareEntries);
    const Entries buffer{out_.scratch("ranks", rank_type_, 2 * (capacity + 1)),
                         out_.scratch("positions", DType::I64, 2 * (capacity + 1)), capacity + 1};
    const Interval range = part_of(out_, length_, blocks_, block);
    const Expr keys = out_.let("keys", position_of(line, length_, 0));
    const Expr next = out_.variable("next", range.begin);
    const Expr start = out_.variable("start", 0);
    const Expr held = out_.variable("held", 0);

    out_.loop_while(next < range.end, [&] {
      const Expr is_open = out_.let("is_open", eq(held, 0));
      const Expr bar = out_.let("bar", load(buffer.ranks, start + held - 1, !is_open, 0));
      const auto offer = [&](Expr position) {
        const Expr key = load(keys_, keys + position * sort_.lines.inner);
        const Expr rank = out_.let("rank", rank_of(key));
        out_.when(is_open | (rank < bar), [&] {
          out_.add(Store{buffer.ranks, start + held, rank});
          out_.add(Store{buffer.positions, start + held, cast(DType::I64, position)});
          out_.add(Assign{{held}, {held + 1}});
        });
        out_.add(Assign{{next}, {position + 1}});
      };
      out_.loop(next, range.end, offer, held < capacity);
      sort_buffer(buffer, start, held);
      out_.add(Assign{{held}, {min(held, sort_.keep)}});
    });

    const auto deliver = [&](const Sink& sink) {
      out_.loop(0, held, [&](Expr nth) { sink(nth, start + nth); });
    };
    out_.when(
        is_split_, [&] { deliver(into(buffer, runs_, run_start(line, block))); },
        [&] { deliver(into_result(buffer, line)); });
  }

  /// Sorts `count` entries. `start` is the variable that says which half they are in.
  void sort_buffer(const Entries& buffer, Expr start, Expr count) {
    const Expr run = out_.variable("run", 1);
    out_.loop_while(run < count, [&] {
      const Expr first = out_.variable("first", 0);
      out_.loop_while(first < count, [&] {
        const Expr middle = out_.let("middle", start + min(first + run, count));
        const Expr end = out_.let("end", start + min(first + 2 * run, count));
        merge(buffer, {start + first, middle}, {middle, end}, {0, end - start - first},
              into(buffer, buffer, buffer.half - start + first));
        out_.add(Assign{{first}, {first + 2 * run}});
      });
      out_.add(Assign{{run, start}, {2 * run, buffer.half - start}});
    });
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
      out_.add(Store{result_, start + nth * sort_.lines.inner, load(source.positions, from)});
    };
  }

  Expr run_start(Expr line, Expr block) const { return (line * blocks_ + block) * run_size_; }

  Writer& out_;
  int rounds_;  ///< Of merging, if lines are split.
  Expr is_split_;
  Expr blocks_;  ///< Of each line.
  Expr block_size_;
  Expr run_size_;  ///< The entries that a block keeps.
  Entries runs_;
};

}  // namespace

void write_sort(Writer& writer, const Sort& sort, Expr keys, Expr result) {
  SortWriter(writer, sort, keys, result).write();
}

}  // namespace plait::schedule
