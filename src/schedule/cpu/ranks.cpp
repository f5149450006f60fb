// Nothing here branches on a comparison of two ranks. A few entries are sorted by comparing all
// pairs with vectors, and many by a radix sort on the digits in which they differ.
#include "schedule/cpu/ranks.hpp"

#include <numeric>

#include "schedule/cpu/sieve.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// Up to this many vectors of entries, comparing all pairs is the quicker.
constexpr int kMostCountedVectors = 20;
/// The vectors whose places are counted together, to hide the latency of adding.
constexpr int kCountedAtOnce = 2;
/// The bits of a digit. Long ones take fewer passes, and pay for their buckets from `kManyEntries`.
constexpr int kShortDigit = 8;
constexpr int kLongDigit = 11;
constexpr int64_t kManyEntries = 4096;

int lanes_in(const Writer& out) { return out.cpu().lanes(DType::I32); }

Expr across_lanes(Op op, Expr vector) {
  while (vector.type().is_vector()) {
    const auto half = [&](int which) {
      std::vector<int> positions(vector.type().lanes / 2);
      std::iota(positions.begin(), positions.end(), which * vector.type().lanes / 2);
      return ir::shuffle(vector, vector, positions);
    };
    vector = apply(op, {half(0), half(1)});
  }
  return vector;
}

struct Extremes {
  Expr low;
  Expr high;
};

/// Of at least a vector of ranks.
Extremes extremes_of(Writer& out, Expr ranks, Expr start, Expr count) {
  const int lanes = lanes_in(out);
  const Expr low = out.variable("lows", highest(ranks.dtype()), lanes);
  const Expr high = out.variable("highs", lowest(ranks.dtype()), lanes);
  out.loop(0, ceil_div(count, lanes), [&](Expr step) {
    const Expr first = start + min(step * lanes, count - lanes);
    const Expr some = load(ranks, first + out.context().lane(lanes));
    out.add(Assign{{low, high}, {min(low, some), max(high, some)}});
  });
  return {out.let("low", across_lanes(Op::Min, low)), out.let("high", across_lanes(Op::Max, high))};
}

class EntrySorter {
 public:
  EntrySorter(Writer& out, const Entries& entries, Expr start, Expr count)
      : out_(out), entries_(entries), start_(start), count_(count) {}

  /// An entry's place is the number of those that come before it.
  void by_counting() {
    const int width = kCountedAtOnce * lanes_in(out_);
    const Expr lane = out_.context().lane(width);
    const Expr places = out_.scratch("places", DType::I32, width);
    out_.loop(0, ceil_div(count_, width), [&](Expr step) {
      const Expr first = out_.let("first", step * width);
      const Expr end = out_.let("end", min(first + width, count_));
      const Expr own = out_.let("own", rank_at(first + lane));
      const Expr place = out_.variable("place", literal(DType::I32, 0), width);
      const auto tally = [&](Interval others, const std::function<Expr(Expr)>& comes_before) {
        out_.loop(others.begin, others.end, [&](Expr other) {
          out_.add(Assign{{place}, {place + cast(DType::I32, comes_before(other))}});
        });
      };
      tally({0, first}, [&](Expr other) { return rank_at(other) <= own; });
      tally({first, end}, [&](Expr other) {
        const Expr is_earlier = cast(DType::I32, other - first) < cast(DType::I32, lane);
        return (rank_at(other) < own) | (is_earlier & eq(rank_at(other), own));
      });
      tally({end, count_}, [&](Expr other) { return rank_at(other) < own; });
      out_.add(Store{places, lane, place});
      out_.loop(first, end, [&](Expr nth) { move(nth, load(places, nth - first)); });
    });
    turn();
  }

  /// From the least significant digit of each rank's distance to the lowest.
  void by_digits() {
    const DType natural = size_of(entries_.ranks.dtype()) == 8 ? DType::U64 : DType::U32;
    const Extremes extremes = extremes_of(out_, entries_.ranks, start_, count_);
    const auto distance = [&](Expr rank) { return cast(natural, rank - extremes.low); };
    const Expr bits =
        out_.let("bits", cast(natural, select(count_ < kManyEntries, kShortDigit, kLongDigit)));
    const Expr buckets = out_.let("buckets", 1 << bits);
    const Expr shift = out_.variable("shift", literal(natural, 0));
    out_.loop_while(ne(distance(extremes.high) >> shift, 0), [&] {
      // This changes nothing, but shows LLVM that the shift is in range.
      const Expr within = out_.let("within", shift & (8 * size_of(natural) - 1));
      distribute(cast(kIndex, buckets), [&](Expr rank) {
        return cast(kIndex, (distance(rank) >> within) & (buckets - 1));
      });
      out_.add(Assign{{shift}, {shift + bits}});
    });
  }

 private:
  /// One stable pass.
  void distribute(Expr buckets, const std::function<Expr(Expr)>& bucket_of) {
    const DType dtype = entries_.positions.dtype();
    const Expr places = out_.scratch("places", dtype, 1 << kLongDigit);
    const int lanes = lanes_in(out_);
    out_.loop(0, buckets / lanes, [&](Expr step) {
      out_.add(Store{places, step * lanes + out_.context().lane(lanes), literal(dtype, 0)});
    });
    const auto take_place = [&](Expr nth) {
      const Expr bucket = out_.let("bucket", bucket_of(rank_at(nth)));
      const Expr place = out_.let("place", load(places, bucket));
      out_.add(Store{places, bucket, place + 1});
      return place;
    };
    out_.loop(0, count_, take_place);
    const Expr total = out_.variable("total", literal(dtype, 0));
    out_.loop(0, buckets, [&](Expr bucket) {
      const Expr size = out_.let("size", load(places, bucket));
      out_.add(Store{places, bucket, total});
      out_.add(Assign{{total}, {total + size}});
    });
    out_.loop(0, count_, [&](Expr nth) { move(nth, take_place(nth)); });
    turn();
  }

  Expr rank_at(Expr nth) const { return load(entries_.ranks, start_ + nth); }

  /// Copies an entry to a place in the other half.
  void move(Expr nth, Expr place) {
    const Expr to = out_.let("to", entries_.half - start_ + cast(kIndex, place));
    for (const Expr array : {entries_.ranks, entries_.positions})
      out_.add(Store{array, to, load(array, start_ + nth)});
  }

  void turn() { out_.add(Assign{{start_}, {entries_.half - start_}}); }

  Writer& out_;
  const Entries& entries_;
  Expr start_;
  Expr count_;
};

}  // namespace

Entries scratch_entries(Writer& out, DType rank_type, DType position_type, Expr capacity) {
  // Counting loads whole vectors, and ignores the lanes beyond the last entry.
  const Expr half = capacity + kCountedAtOnce * lanes_in(out);
  return {out.scratch("ranks", rank_type, 2 * half),
          out.scratch("positions", position_type, 2 * half), half};
}

void sort_entries(Writer& out, const Entries& entries, Expr start, Expr count) {
  EntrySorter sorter(out, entries, start, count);
  const int most = kMostCountedVectors * lanes_in(out);
  out.when((entries.half <= most) | (count <= most), [&] { sorter.by_counting(); },
           [&] { sorter.by_digits(); });
}

Expr bound_of_lowest(Writer& out, Expr ranks, Expr count, Expr wanted) {
  const Extremes extremes = extremes_of(out, ranks, 0, count);
  const Expr low = out.variable("low", extremes.low);
  const Expr high = out.variable("high", extremes.high);
  out.loop_while(low < high, [&] {
    // Their mean, rounded down, without overflow.
    const Expr guess = out.let("guess", (low & high) + ((low ^ high) >> 1));
    const Expr found = count_passing(out, {0, count}, ranks, [&](Expr at, Expr active) {
      return load(ranks, at, active, 0) <= guess;
    });
    const Expr is_enough = found >= wanted;
    const Expr is_near = found <= wanted + wanted / 8 + 2;
    out.add(Assign{{low, high},
                   {select(is_enough, select(is_near, guess, low), guess + 1),
                    select(is_enough, guess, high)}});
  });
  return high;
}

}  // namespace plait::schedule
