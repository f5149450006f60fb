// Vectors run along the last axis, and a strip of neighbours along another is summed at
// once. The inputs of the strip stay in registers. Each further tap along the strip moves them on
// by one, so it costs two loads, an input and a weight, however many neighbours there are.
#include "schedule/cpu/window.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/product.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/accumulators.hpp"
#include "target/cpu/strides.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// A narrower window is unrolled entirely, as any small reduction is.
constexpr int64_t kFewestTaps = 4;
constexpr int64_t kMostUnrolled = 16;
/// What is left of a line of unknown length goes in strips this long.
constexpr int kShortStrip = 4;

/// The least size that covers `length` in as few parts as `most` does.
int evenly(int64_t length, int64_t most) {
  return static_cast<int>(ceil_div(length, ceil_div(length, most)));
}

int64_t longest(const Loop& loop) {
  return std::min(hinted(extent_of(loop.axis)), range_of(loop.length()).high);
}

/// How a loop over results and a loop over taps move through the input, in some common unit.
struct Slide {
  Loop along;
  Loop taps;
  int64_t stride = 1;
  int64_t dilation = 1;

  /// The multiply-adds that each input serves, in a long strip.
  double reuse() const { return double(taps.end.bits()) / double(stride); }
};

std::optional<Slide> slide_of(Expr input, const Loop& along, const Loop& taps) {
  const int64_t count = taps.end.integer().value_or(0);
  const Expr step = stride_along(input.arg(1), along.axis);
  const Expr tap = stride_along(input.arg(1), taps.axis);
  if (count < kFewestTaps || count > kSumBlock || !step.defined() || !tap.defined() ||
      step == Expr(0) || tap == Expr(0))
    return std::nullopt;
  const auto ratio = [](Expr a, Expr b) {
    return exact_quotient(a, b).value_or(0).integer().value_or(0);
  };
  if (const int64_t stride = ratio(step, tap); stride > 0 && stride < count)
    return Slide{along, taps, stride, 1};
  const int64_t dilation = ratio(tap, step);
  if (dilation > 0 && dilation * kShortStrip <= longest(along))
    return Slide{along, taps, 1, dilation};
  return std::nullopt;
}

/// The slide with the most reuse. If the window slides only along the vectors, a strip of rows
/// still shares the weights.
std::optional<Slide> best_slide(Expr input, Expr weight, const Loops& kept, const Loops& reduced) {
  const auto has_strips = [&](const Loop& loop) {
    return !depends_on(weight, loop.axis) && longest(loop) >= kShortStrip;
  };
  const Loop& rows = kept[kept.size() - 2];
  std::vector<Slide> slides;
  for (const Loop& taps : std::views::reverse(reduced)) {
    for (const Loop& along : filtered(Loops(kept.begin(), kept.end() - 1), has_strips)) {
      if (const auto slide = slide_of(input, along, taps)) slides.push_back(*slide);
    }
    if (has_strips(rows) && slide_of(input, kept.back(), taps))
      slides.push_back({rows, taps, taps.end.bits(), 1});
  }
  if (slides.empty()) return std::nullopt;
  return std::ranges::max(slides, {},
                          [](const Slide& s) { return std::pair(s.reuse(), -s.dilation); });
}

struct SlidingSum : Slide {
  Expr pointer;
  Reduction sum;
  /// The index to store at, and the term.
  Exprs exprs;
  Loops outer;
  Loop columns;
  /// The other reduced loops.
  Loops lines;
};

std::optional<SlidingSum> match_window(const Assignment& assignment, const target::Cpu& cpu) {
  const auto product = as_product(assignment.value);
  if (!product || assignment.value.type() != Type(DType::F32)) return std::nullopt;
  Exprs exprs{assignment.index, product->a, product->b};
  Loops kept = assignment.loops;
  merge_loops(kept, exprs);
  if (kept.size() < 2) return std::nullopt;
  const Loop columns = kept.back();
  const auto is_in_vectors = [&](Expr e) {
    if (e.op() != Op::Load || !e.arg(2).is_true()) return false;
    const Expr stride = stride_along(e.arg(1), columns.axis);
    return stride.defined() && stride.is_literal() &&
           (stride == Expr(0) || stride == Expr(1) ||
            target::is_shuffled(stride.bits(), cpu.lanes(DType::F32)));
  };
  if (!is_in_vectors(exprs[1]) || !is_in_vectors(exprs[2])) return std::nullopt;

  const Reduction sum = reduction_of(assignment.value);
  const Loops reduced = whole_loops(sum.axes);
  for (const auto& [input, weight] :
       {std::pair(exprs[1], exprs[2]), std::pair(exprs[2], exprs[1])}) {
    const auto slide = best_slide(input, weight, kept, reduced);
    if (!slide || !depends_on(input, columns.axis)) continue;
    const auto is_other = [&](const Loop& loop) {
      return !contains(Exprs{slide->along.axis, slide->taps.axis, columns.axis}, loop.axis);
    };
    return SlidingSum{*slide,
                      assignment.pointer,
                      sum,
                      {exprs[0], input * weight},
                      filtered(kept, is_other),
                      columns,
                      filtered(reduced, is_other)};
  }
  return std::nullopt;
}

class WindowScheduler : SlidingSum {
 public:
  WindowScheduler(SlidingSum window, const target::Cpu& cpu)
      : SlidingSum(std::move(window)), context_(*pointer.context()), cpu_(cpu) {}

  Block run() const {
    Exprs inner = sum.axes;
    append(inner, Exprs{along.axis, columns.axis});
    Block block;
    nest(block, outer, inner, exprs, [&](Block& body, const Exprs& at) {
      // Only results that are a dilation apart share their inputs.
      repeat(body, context_, dilation, [&](Block& phase, Expr offset) {
        in_strips(phase, at, along.begin + offset,
                  max(ceil_div(along.length() - offset, dilation), 0));
      });
    });
    return block;
  }

 private:
  /// A last strip that would overhang steps back instead, and computes some results again.
  void in_strips(Block& block, const Exprs& at, Expr begin, Expr length) const {
    const auto strips = [&](Expr done, int size, Expr count) {
      repeat(block, context_, count, [&](Block& body, Expr i) {
        const Expr first = begin + min(done + i * size, length - size) * dilation;
        strip(body, at, let(body, "first", first), size);
      });
    };
    // Each neighbour has a sum and an input, and they share a weight.
    const int most = (cpu_.registers - 2) / 2;
    if (const int64_t known = length.integer().value_or(0); known > 0) {
      const int size = evenly(known, most);
      strips(0, size, ceil_div(known, size));
      return;
    }
    const int size = std::min(most, cpu_.fma_latency * cpu_.fma_ports);
    const Expr is_short = length < kShortStrip;
    strips(0, size, length / size);
    strips(length / size * size, kShortStrip,
           select(is_short, 0, ceil_div(length % size, kShortStrip)));
    strips(0, 1, select(is_short, length, 0));
  }

  void strip(Block& block, const Exprs& at, Expr first, int size) const {
    vector_loop(block, columns, 1, at, pointer.dtype(), cpu_,
                [&](Block& body, const std::vector<Vector>& vectors) {
                  const Vector& vector = vectors[0];
                  const Exprs wide = vectorized(at, columns.axis, vector);
                  const Accumulators sums(body, sum, size, vector.width);
                  add_lines(body, lines, wide[1], first, sums);
                  for (int i = 0; i < size; ++i) {
                    const Expr index = substitute(wide[0], {{along.axis, first + i * dilation}});
                    body.emplace_back(Store{pointer, index, sums.result(i), vector.active});
                  }
                });
  }

  void add_lines(Block& block, const Loops& loops, Expr term, Expr first,
                 const Accumulators& sums) const {
    if (loops.empty()) {
      const int64_t count = taps.end.bits();
      const int run = evenly(count, kMostUnrolled);
      repeat(block, context_, count / run,
             [&](Block& body, Expr i) { add_taps(body, term, first, i * run, run, sums); });
      add_taps(block, term, first, count / run * run, count % run, sums);
      return;
    }
    const Loops rest(loops.begin() + 1, loops.end());
    Expr inside = taps.end;
    for (const Loop& loop : rest) inside = inside * loop.end;
    const int64_t steps = std::max<int64_t>(inside.integer().value_or(kSumBlock), 1);
    sums.over(block, loops[0], kSumBlock / steps,
              [&](Block& part, const Loop& range, const Accumulators& partial) {
                repeat(part, context_, range.length(), [&](Block& body, Expr i) {
                  add_lines(body, rest, substitute(term, {{range.axis, range.begin + i}}), first,
                            partial);
                });
              });
  }

  void add_taps(Block& block, Expr term, Expr first, Expr first_tap, int64_t count,
                const Accumulators& sums) const {
    std::unordered_map<Expr, Expr> loaded;
    const auto once = [&](Expr e) {
      if (e.op() != Op::Load) return e;
      if (!loaded.contains(e)) loaded[e] = let(block, "held", e);
      return loaded.at(e);
    };
    // Only taps that are a stride apart share their inputs.
    for (int64_t phase = 0; phase < stride; ++phase) {
      for (int64_t tap = phase; tap < count; tap += stride) {
        Exprs terms;
        for (int i = 0; i < sums.chains(); ++i) {
          const Exprs place{first + i * dilation, first_tap + tap};
          terms.push_back(rewrite(substitute(term, {along.axis, taps.axis}, place), once));
        }
        sums.add(block, terms);
      }
    }
  }

  Context& context_;
  const target::Cpu& cpu_;
};

}  // namespace

std::optional<Block> schedule_window(const Assignment& assignment, const target::Cpu& cpu) {
  const auto window = match_window(assignment, cpu);
  if (!window) return std::nullopt;
  return WindowScheduler(*window, cpu).run();
}

}  // namespace plait::schedule
