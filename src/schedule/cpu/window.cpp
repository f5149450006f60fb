// Vectors run along the last axis, and a strip of neighbours along the one before it is summed at
// once. The inputs of the strip stay in registers. Each further tap along the strip moves them on
// by one, so it costs two loads, an input and a weight, however many neighbours there are.
#include "schedule/cpu/window.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/product.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/accumulators.hpp"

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

struct SlidingSum {
  Expr pointer;
  Reduction sum;
  /// The index to store at, and the term.
  Exprs exprs;
  Loops outer;
  Loop along;
  Loop columns;
  /// The reduced loop that moves the input as `along` does, and the others.
  Loop taps;
  Loops lines;
};

std::optional<SlidingSum> match_window(const Assignment& assignment) {
  const auto product = as_product(assignment.value);
  if (!product || assignment.value.type() != Type(DType::F32)) return std::nullopt;
  const Reduction sum = reduction_of(assignment.value);
  Exprs exprs{assignment.index, product->a, product->b};
  Loops kept = assignment.loops;
  merge_loops(kept, exprs);
  if (kept.size() < 2) return std::nullopt;
  const Loop columns = kept.back();
  const Loop along = kept[kept.size() - 2];

  const auto is_whole_vector = [&](Expr e) {
    if (e.op() != Op::Load || !e.arg(2).is_true()) return false;
    const Expr stride = stride_along(e.arg(1), columns.axis);
    return stride == Expr(0) || stride == Expr(1);
  };
  if (depends_on(exprs[2], along.axis)) std::swap(exprs[1], exprs[2]);
  const Expr input = exprs[1];
  const Expr weight = exprs[2];
  if (!is_whole_vector(input) || !is_whole_vector(weight) || depends_on(weight, along.axis) ||
      !depends_on(input, columns.axis))
    return std::nullopt;

  const Expr step = stride_along(input.arg(1), along.axis);
  Loops lines = whole_loops(sum.axes);
  const auto slides = std::ranges::find_if(lines, [&](const Loop& loop) {
    const int64_t count = loop.end.integer().value_or(0);
    return count >= kFewestTaps && count <= kSumBlock &&
           stride_along(input.arg(1), loop.axis) == step;
  });
  if (!step.defined() || slides == lines.end()) return std::nullopt;
  const Loop taps = *slides;
  lines.erase(slides);
  return SlidingSum{assignment.pointer,
                    sum,
                    {exprs[0], input * weight},
                    {kept.begin(), kept.end() - 2},
                    along,
                    columns,
                    taps,
                    lines};
}

class WindowScheduler : SlidingSum {
 public:
  WindowScheduler(SlidingSum window, const target::Cpu& cpu)
      : SlidingSum(std::move(window)), context_(*pointer.context()), cpu_(cpu) {}

  Block run() const {
    Exprs inner = sum.axes;
    append(inner, Exprs{along.axis, columns.axis});
    Block block;
    nest(block, outer, inner, exprs, [&](Block& body, const Exprs& at) { in_strips(body, at); });
    return block;
  }

 private:
  /// A last strip that would overhang steps back instead, and computes some results again.
  void in_strips(Block& block, const Exprs& at) const {
    const auto strips = [&](Expr first, int size, Expr count) {
      repeat(block, context_, count, [&](Block& body, Expr i) {
        strip(body, at, let(body, "first", min(first + i * size, along.end - size)), size);
      });
    };
    // Each neighbour has a sum and an input, and they share a weight.
    const int longest = (cpu_.registers - 2) / 2;
    const Expr length = max(along.length(), 0);
    if (const int64_t known = length.integer().value_or(0); known > 0) {
      const int size = evenly(known, longest);
      strips(along.begin, size, ceil_div(known, size));
      return;
    }
    const int size = std::min(longest, cpu_.fma_latency * cpu_.fma_ports);
    const Expr is_short = length < kShortStrip;
    strips(along.begin, size, length / size);
    strips(along.begin + length / size * size, kShortStrip,
           select(is_short, 0, ceil_div(length % size, kShortStrip)));
    strips(along.begin, 1, select(is_short, length, 0));
  }

  void strip(Block& block, const Exprs& at, Expr first, int size) const {
    vector_loop(block, columns, 1, at, pointer.dtype(), cpu_,
                [&](Block& body, const std::vector<Vector>& vectors) {
                  const Vector& vector = vectors[0];
                  const Exprs wide = vectorized(at, columns.axis, vector);
                  const Accumulators sums(body, sum, size, vector.width);
                  add_lines(body, lines, wide[1], first, sums);
                  for (int i = 0; i < size; ++i) {
                    const Expr index = substitute(wide[0], {{along.axis, first + i}});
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
    for (int64_t tap = 0; tap < count; ++tap) {
      Exprs terms;
      for (int i = 0; i < sums.chains(); ++i) {
        terms.push_back(
            rewrite(substitute(term, {along.axis, taps.axis}, {first + i, first_tap + tap}), once));
      }
      sums.add(block, terms);
    }
  }

  Context& context_;
  const target::Cpu& cpu_;
};

}  // namespace

std::optional<Block> schedule_window(const Assignment& assignment, const target::Cpu& cpu) {
  const auto window = match_window(assignment);
  if (!window) return std::nullopt;
  return WindowScheduler(*window, cpu).run();
}

}  // namespace plait::schedule
