// Sorts of bools: a sieve lists the positions of the value that leads, and then, if more are kept,
// those of the other. If lines are few and long, their blocks first count their leading keys.
#include "schedule/cpu/partition.hpp"

#include "schedule/cpu/sieve.hpp"
#include "schedule/indexed.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// The bools that are sieved in the time of one of `kTaskElements`.
constexpr int64_t kKeysPerElement = 4;

class PartitionWriter : MergeSort {
 public:
  PartitionWriter(Writer& writer, const Sort& sort, Expr keys, Expr result)
      : MergeSort(sort, keys, result), out_(writer) {
    const int threads = writer.cpu().threads;
    const Expr worthwhile = length_ / (kKeysPerElement * kTaskElements);
    blocks_ = clamp(min(threads / max(lines_, 1), worthwhile), 1, threads);
  }

  void write() {
    const Expr is_split = blocks_ > 1;
    if (!is_split.is_false())
      counts_ = out_.global("counts", DType::I64, select(is_split, lines_ * blocks_, 0));
    out_.when(is_split, [&] {
      out_.tasks(lines_ * blocks_, [&](Expr job) {
        const Expr count =
            count_passing(out_, part_of(out_, length_, blocks_, job % blocks_), keys_,
                          has_value(job / blocks_, boolean(sort_.descending)));
        out_.add(Store{counts_, job, cast(DType::I64, count)});
      });
    });
    out_.jobs(lines_ * blocks_, part_size(length_, blocks_) / kKeysPerElement, [&](Expr job) {
      list_block(out_.let("line", job / blocks_), out_.let("block", job % blocks_));
    });
  }

 private:
  void list_block(Expr line, Expr block) {
    const Interval range = part_of(out_, length_, blocks_, block);
    const Expr place = out_.variable("place", 0);
    // The leading keys of later blocks, and the others of earlier ones.
    const Expr between = out_.variable("between", range.begin);
    out_.when(blocks_ > 1, [&] {
      out_.loop(0, blocks_, [&](Expr other) {
        const Expr count = cast(kIndex, load(counts_, line * blocks_ + other));
        const Expr before = select(other < block, count, 0);
        out_.add(Assign{{place, between},
                        {place + before, between - before + select(other > block, count, 0)}});
      });
    });
    out_.loop(0, 2, [&](Expr turn) {
      const Test test = has_value(line, eq(turn, sort_.descending ? 0 : 1));
      const Expr next = out_.variable("next", range.begin);
      out_.loop_while((next < range.end) & (place < sort_.keep), [&] {
        const Sieved found = sieve(out_, {next, range.end}, keys_, test);
        const Expr count = out_.let("count", min(found.count, sort_.keep - place));
        out_.vectors(0, count, 1, {found.offsets}, [&](const std::vector<Vector>& v) {
          const Expr nth = out_.lanes_of(v[0]);
          out_.add(Store{result_, position_of(line, sort_.keep, place + nth),
                         cast(DType::I64, found.position(nth, v[0].active)), v[0].active});
        });
        out_.add(Assign{{place}, {place + count}});
      });
      out_.add(Assign{{place}, {place + between}});
    });
  }

  Test has_value(Expr line, Expr value) const {
    return [=, this](Expr positions, Expr active) {
      return eq(load(keys_, position_of(line, length_, positions), active, 0), value);
    };
  }

  Writer& out_;
  Expr blocks_;  ///< Of each line.
  Expr counts_;  ///< Of each block's leading keys, if lines are split.
};

}  // namespace

void write_partition(Writer& writer, const Sort& sort, Expr keys, Expr result) {
  PartitionWriter(writer, sort, keys, result).write();
}

}  // namespace plait::schedule
