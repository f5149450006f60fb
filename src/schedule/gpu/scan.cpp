// Scans: a team sweeps along a line, and carries the fold of all that it has passed. Where lines
// are short or lie side by side, the team is one thread. Otherwise it is a group, whose threads
// each take a few tuples at a time and tell each other their totals.
//
// If there are too few lines to fill the device, they are cut into blocks, and the kernel runs
// twice: first for the total of each block, and then, once those are scanned, for the results.
#include "schedule/gpu/scan.hpp"

#include <algorithm>
#include <bit>

#include "base/support.hpp"
#include "ir/builtin.hpp"
#include "schedule/gpu/counting.hpp"
#include "schedule/gpu/tuples.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// The consecutive tuples that a thread takes at a time.
constexpr int kRun = 4;
/// Small, so that lines of a hundred tuples leave few threads idle.
constexpr int kTeam = 64;
/// The totals that a thread reads from shared memory after one barrier.
constexpr int kRadix = 8;

Exprs load_tuple(const Exprs& pointers, Expr index) {
  return mapped(pointers, [&](Expr pointer) { return load(pointer, index); });
}

void store_tuple(Writer& out, const Exprs& pointers, Expr index, const Exprs& tuple) {
  for (size_t i = 0; i < pointers.size(); ++i) out.store(pointers[i], index, tuple[i]);
}

Expr position_of(const Place& place, const Lines& lines) {
  return (place.outer * lines.length + place.step) * lines.inner + place.column;
}

ScanEnds in_memory(Writer& out, const Lines& lines, const Exprs& sources, const Exprs& results) {
  return {[=](const Place& place) { return load_tuple(sources, position_of(place, lines)); },
          [=, &out](const Place& place, const Exprs&, const Exprs& through) {
            store_tuple(out, results, position_of(place, lines), through);
          }};
}

void put_in_front(const Tuples& tuple, const Exprs& earlier) {
  tuple.set(0, tuple.fold().combine(earlier, tuple.at(0)));
}

/// Makes each thread's `total` that of the whole group, and returns the fold of the earlier
/// threads'. Both hold at first within one thread, and then within ever larger runs of threads.
Tuples scan_across(Writer& out, const Tuples& total) {
  const Reduction& fold = total.fold();
  const Tuples before(out, fold, 1, "before");
  const Expr thread = out.thread();
  const int shuffled = std::min(out.threads(), out.gpu().subgroup);
  out.unrolled(std::countr_zero(static_cast<unsigned>(shuffled)), [&](Expr bit) {
    const Expr mask = out.let("mask", 1 << cast(DType::I32, bit));
    const Exprs other =
        mapped(total.at(0), [&](Expr own) { return out.let("other", shuffle_xor(own, mask)); });
    const auto follow = [&] {
      put_in_front(before, other);
      put_in_front(total, other);
    };
    out.when(ne(cast(DType::I32, thread) & mask, 0), follow, [&] { total.add(0, other); });
  });
  if (shuffled == out.threads()) return before;

  const Exprs board =
      mapped(fold.identity, [&](Expr e) { return out.shared("board", e.dtype(), out.threads()); });
  for (int stride = shuffled; stride < out.threads(); stride *= kRadix) {
    const int count = std::min(kRadix, out.threads() / stride);
    const Expr digit = thread / stride % count;
    out.barrier();
    store_tuple(out, board, thread, total.at(0));
    out.barrier();
    total.set(0, fold.identity);
    out.unrolled(count, [&](Expr other) {
      out.when(eq(other, digit), [&] { put_in_front(before, total.at(0)); });
      total.add(0, load_tuple(board, thread + (other - digit) * stride));
    });
  }
  return before;
}

/// How lines are cut. A line that is one block has no totals.
struct Blocks {
  Expr count;
  Expr size;
  Exprs totals;  ///< [outer, count, inner]
  /// Whether this pass gives the results, rather than the totals.
  Expr is_last = boolean(true);
};

class Sweep {
 public:
  Sweep(Writer& out, const Scan& scan, const ScanEnds& ends, const Blocks& blocks, int team)
      : out_(out),
        lines_(scan.lines),
        fold_(scan.fold),
        ends_(ends),
        blocks_(blocks),
        team_(team) {}

  void write() {
    const Expr jobs = lines_.outer * blocks_.count * lines_.inner;
    if (team_ == 1) return thread_for_each(out_, "job", jobs, [&](Expr job) { sweep(job, 0); });
    out_.kernel(jobs, team_, [&] { sweep(out_.group(), out_.thread()); });
  }

 private:
  void sweep(Expr job, Expr member) {
    const Expr row = job / lines_.inner;
    const Expr block = out_.index("block", row % blocks_.count, blocks_.count);
    const Place start{out_.index("outer", row / blocks_.count, lines_.outer), block * blocks_.size,
                      out_.index("column", job % lines_.inner, lines_.inner)};
    const Expr end = min(start.step + blocks_.size, lines_.length);

    const Tuples carry(out_, fold_, 1, "carry");
    out_.when(blocks_.is_last & (block > 0),
              [&] { carry.set(0, load_tuple(blocks_.totals, job - lines_.inner)); });
    out_.repeat(ceil_div(end - start.step, team_ * kRun), [&](Expr stretch) {
      const Expr first = start.step + (stretch * team_ + member) * kRun;
      advance(carry, {start.outer, at_least(out_, "first", first, 0), start.column}, end);
    });
    out_.when(eq(member, 0) & !blocks_.is_last,
              [&] { store_tuple(out_, blocks_.totals, job, carry.at(0)); });
  }

  /// Takes the team over one run for each thread. This thread's starts at `first`.
  void advance(const Tuples& carry, const Place& first, Expr end) {
    const auto each = [&](const std::function<void(Expr slot, const Place&)>& body) {
      out_.unrolled(kRun, [&](Expr slot) {
        out_.within("step", first.step + slot, end,
                    [&](Expr step) { body(slot, {first.outer, step, first.column}); });
      });
    };
    const Tuples items(out_, fold_, kRun, "items");
    each([&](Expr slot, const Place& place) { items.set(slot, ends_.read(place)); });

    const Tuples running = team_ == 1 ? carry : share(carry, items);
    each([&](Expr slot, const Place& place) {
      const Exprs before = mapped(running.at(0), [&](Expr e) { return out_.let("earlier", e); });
      running.set(0, fold_.combine(before, items.at(slot)));
      out_.when(blocks_.is_last, [&] { ends_.write(place, before, running.at(0)); });
    });
  }

  /// Adds every thread's items to the carry, and returns the fold of all before this thread's.
  Tuples share(const Tuples& carry, const Tuples& items) {
    const Tuples total(out_, fold_, 1, "total");
    out_.unrolled(kRun, [&](Expr slot) { total.add(0, items.at(slot)); });
    const Tuples before = scan_across(out_, total);
    put_in_front(before, carry.at(0));
    carry.add(0, total.at(0));
    return before;
  }

  Writer& out_;
  const Lines& lines_;
  const Reduction& fold_;
  const ScanEnds& ends_;
  const Blocks& blocks_;
  int team_;
};

}  // namespace

void write_scan(Writer& out, const Scan& scan, const ScanEnds& ends) {
  const Lines& lines = scan.lines;
  const target::Tuning& tuning = out.tuning();
  const Expr is_alone =
      (lines.inner >= tuning.fewest_lines_abreast) | (lines.length <= tuning.short_line);
  const auto sweep = [&](const Blocks& blocks) {
    out.when(
        is_alone, [&] { Sweep(out, scan, ends, blocks, 1).write(); },
        [&] { Sweep(out, scan, ends, blocks, kTeam).write(); });
  };
  const Expr team = select(is_alone, 1, kTeam);
  const Expr breadth = lines.outer * lines.inner;
  const Expr wanted =
      min(out.gpu().units * tuning.resident_groups * kGroupThreads / max(breadth * team, 1),
          lines.length / (team * tuning.fewest_scan_tuples));
  const Expr is_cut = wanted >= tuning.fewest_scan_blocks;
  if (is_cut.is_false()) return sweep({1, lines.length});

  const Expr stretches = ceil_div(lines.length, select(is_cut, wanted, 1) * team * kRun);
  Blocks blocks{.size = at_least(out, "block_size", stretches * team * kRun, 1)};
  blocks.count = at_least(out, "blocks", ceil_div(lines.length, blocks.size), 1);
  blocks.totals = mapped(scan.fold.identity, [&](Expr e) {
    return out.global("totals", e.dtype(), select(is_cut, breadth * wanted, 0));
  });
  out.loop(select(is_cut, 0, 1), 2, [&](Expr pass) {
    blocks.is_last = eq(pass, 1);
    sweep(blocks);
    out.when(!blocks.is_last, [&] {
      const Scan of_totals{{lines.outer, blocks.count, lines.inner}, scan.fold};
      const ScanEnds in_place = in_memory(out, of_totals.lines, blocks.totals, blocks.totals);
      Sweep(out, of_totals, in_place, {1, blocks.count}, kTeam).write();
    });
  });
}

void write_scan(Writer& out, const Scan& scan, const Exprs& sources, const Exprs& results) {
  write_scan(out, scan, in_memory(out, scan.lines, sources, results));
}

}  // namespace plait::schedule::gpu
