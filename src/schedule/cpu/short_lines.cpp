// Selection sorts, with a line in each lane of a vector. Each pass over the keys finds the next.
#include "schedule/cpu/short_lines.hpp"

#include <algorithm>

#include "schedule/indexed.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

constexpr int64_t kLongest = 128;
/// The steps of all the passes, for each lane, that take as long as sorting a line on its own.
constexpr int64_t kMostStepsPerLane = 64;

class ShortLinesWriter : MergeSort {
 public:
  ShortLinesWriter(Writer& writer, const Sort& sort, Expr keys, Expr result)
      : MergeSort(sort, keys, result),
        out_(writer),
        lanes_(writer.cpu().lanes(DType::I32)),
        lane_(writer.context().lane(lanes_)) {}

  void write() {
    out_.jobs(ceil_div(lines_, lanes_), lanes_ * length_, [&](Expr group) {
      // The last group looks again at lines of the one before, to fill its lanes.
      const Expr first = out_.let("first", min(group * lanes_, lines_ - lanes_));
      const Expr ranks = out_.scratch("ranks", rank_type_, kLongest * lanes_);
      out_.loop(0, length_, [&](Expr step) {
        const Expr key = load(keys_, position_of(first + lane_, length_, step));
        out_.add(Store{ranks, step * lanes_ + lane_, rank_of(key)});
      });
      const Expr positions = out_.scratch("positions", DType::I32, lanes_);
      const Entry last = new_entry(lowest(rank_type_));
      out_.loop(0, sort_.keep, [&](Expr nth) {
        advance(last, ranks);
        out_.add(Store{positions, lane_, last.position});
        out_.loop(group * lanes_, first + lanes_, [&](Expr line) {
          out_.add(Store{result_, position_of(line, sort_.keep, nth),
                         cast(DType::I64, load(positions, line - first))});
        });
      });
    });
  }

 private:
  /// Variables, with a lane for each line.
  struct Entry {
    Expr rank;
    Expr position;
  };

  Entry new_entry(Expr rank) {
    return {out_.variable("rank", rank, lanes_),
            out_.variable("position", literal(DType::I32, -1), lanes_)};
  }

  /// Moves `last` to the entry that follows it. The pass goes backwards, so the first of equals
  /// wins.
  void advance(const Entry& last, Expr ranks) {
    const Entry best = new_entry(highest(rank_type_));
    out_.loop(0, length_, [&](Expr done) {
      const Expr step = length_ - 1 - done;
      const Expr rank = load(ranks, step * lanes_ + lane_);
      const Expr position = cast(DType::I32, step);
      const Expr follows = (rank > last.rank) | (eq(rank, last.rank) & (position > last.position));
      out_.add(Assign{{best.rank, best.position},
                      {min(best.rank, select(follows, rank, highest(rank_type_))),
                       select(follows & (rank <= best.rank), position, best.position)}});
    });
    out_.add(Assign{{last.rank, last.position}, {best.rank, best.position}});
  }

  Writer& out_;
  int lanes_;
  Expr lane_;
};

}  // namespace

Expr has_short_lines(const Sort& sort, DType dtype, const target::Cpu& cpu) {
  const int lanes = cpu.lanes(DType::I32);
  const Expr length = sort.lines.length;
  const int64_t most_steps = kMostStepsPerLane * std::min(lanes, cpu.lanes(dtype));
  return (sort.lines.outer * sort.lines.inner >= lanes) & (length <= kLongest) &
         (min(length, kLongest) * sort.keep <= most_steps);
}

void write_short_lines(Writer& writer, const Sort& sort, Expr keys, Expr result) {
  ShortLinesWriter(writer, sort, keys, result).write();
}

}  // namespace plait::schedule
