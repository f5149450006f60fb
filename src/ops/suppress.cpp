// Non-maximum suppression. Each class's best candidates are sorted by score. Then, in all classes
// at once, an iteration chooses the best that is still open and closes those that overlap it: so
// there are as many iterations as one class chooses boxes, each a pass of vectors over those
// candidates. If a class runs out of them before it has enough, it all starts again with several
// times as many.
#include <algorithm>
#include <array>

#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "ops/indexed.hpp"
#include "ops/scalar.hpp"

namespace plait::ops {
namespace {

using ir::kIndex;
using ir::Op;

constexpr int64_t kTypicalCandidates = 1024;
/// Each attempt takes this many times the candidates of the one before.
constexpr int64_t kGrowth = 4;
/// The first takes these, beyond a quarter more than the boxes that are wanted.
constexpr int64_t kSpareCandidates = 16;

/// Candidates are listed before they are sorted if they are as rare as this, among enough boxes.
constexpr int64_t kBoxesPerRareCandidate = 32;
constexpr int64_t kFewestBoxesForListing = 1024;

/// A candidate's standing.
constexpr int kOpen = 0;
constexpr int kChosen = 1;
constexpr int kClosed = 2;
Expr standing(int which) { return ir::literal(DType::I32, which); }
Expr is_chosen(Expr standing) { return eq(standing, kChosen); }

/// Where the candidates begin and end along one direction, as [batch, classes, candidates].
struct Extent {
  Tensor low;
  Tensor high;
};
using Boxes = std::array<Extent, 2>;

Extent extent_along(int direction, Tensor boxes, Tensor order, bool is_centred) {
  const auto edge = [&](bool is_high) {
    return compute(boxes.context(), order.shape(), [&](const Exprs& i) {
      const Expr a = boxes({i[0], cast(kIndex, order(i)), direction});
      const Expr b = boxes({i[0], cast(kIndex, order(i)), direction + 2});
      if (is_centred) return is_high ? a + b / 2 : a - b / 2;
      return is_high ? max(a, b) : min(a, b);
    });
  };
  return {edge(false), edge(true)};
}

/// Whether the intersection over union of two candidates exceeds the limit.
Expr overlap(const Boxes& boxes, Tensor areas, const Exprs& a, const Exprs& b, Expr limit) {
  Expr common = ir::literal(areas.dtype(), 1);
  for (const auto& [low, high] : boxes)
    common = common * max(min(high(a), high(b)) - max(low(a), low(b)), 0);
  return (common > 0) & (common / (areas(a) + areas(b) - common) > limit);
}

/// The final standings.
Tensor choose(const Boxes& boxes, Tensor initial, Expr most, Expr most_overlap) {
  Context& context = initial.context();
  const Shape shape = shape_of(initial);
  const Shape classes = take(shape, 2);
  const Tensor areas = compute(context, shape, [&](const Exprs& i) {
    return (boxes[0].high(i) - boxes[0].low(i)) * (boxes[1].high(i) - boxes[1].low(i));
  });
  const Expr none = ir::highest(DType::I64);
  return ir::loop(context, most, {initial}, [&](Expr, const Tensors& state) {
    const auto is_open = [&](const Exprs& i) { return eq(state[0](i), kOpen); };
    const Tensor best = compute(context, classes, [&](const Exprs& i) {
      return reduce(context, Op::Min, {shape[2]}, [&](const Exprs& j) {
        return select(is_open(joined(i, j)), cast(DType::I64, j[0]), none);
      });
    });
    const Tensor next = compute(context, shape, [&](const Exprs& i) {
      const Expr winner = cast(kIndex, min(best(take(i, 2)), cast(DType::I64, shape[2] - 1)));
      const Expr loses = overlap(boxes, areas, i, replaced(i, 2, winner), most_overlap);
      const Expr outcome = select(eq(i[2], winner), standing(kChosen),
                                  select(loses, standing(kClosed), standing(kOpen)));
      return select(is_open(i), outcome, state[0](i));
    });
    return ir::Iteration{.next = {next}, .proceed = item(reduce(best, Op::Min, {0, 1}), "") < none};
  })[0];
}

}  // namespace

Tensor non_max_suppression(Tensor boxes, Tensor scores, const Suppression& suppression) {
  Context& context = boxes.context();
  require_type(boxes, Elements::Float, "the boxes");
  require_same_type({boxes, scores});
  require_rank(scores, 3, "the scores");
  require_shape(boxes, {scores.dim(0), scores.dim(2), 4}, "the boxes");
  boxes = in_accumulator_type(boxes);
  scores = in_accumulator_type(scores);

  const auto is_candidate = [&](Expr score) {
    const Expr bar = suppression.score_to_beat;
    return bar.defined() ? score > same_type(score, bar) : ir::boolean(true);
  };
  const Tensor candidates = map(scores, is_candidate);
  const Tensor counts = sum(astype(candidates, DType::I64), {2});
  const Expr longest = max(item(reduce(counts, Op::Max, {0, 1}), ""), 0);
  const Tensor limits = compute(context, {2}, [&](const Exprs& i) {
    return select(eq(i[0], 0), longest, clamp(suppression.most_per_class, 0, longest));
  });
  const Exprs sizes = read_sizes(limits, "candidates", kTypicalCandidates);

  // The candidates must come first, and a NaN would come before them. The others sort quickest if
  // they are equal.
  const auto key_of = [&](Expr score) {
    return select(is_candidate(score) & !is_nan(score), score, ir::lowest(score.dtype()));
  };
  // The keys, and the numbers of their boxes; or no numbers, if all are there.
  const Shape none = replaced(shape_of(scores), 2, 0);
  const Tensors pool = ir::branch(
      context,
      ir::boolean(suppression.score_to_beat.defined()) &
          (max(sizes[0] * kBoxesPerRareCandidate, kFewestBoxesForListing) <=
           simplify(scores.dim(2))),
      [&] {
        const Tensor listed = argsort(candidates, 2, sizes[0], /*descending=*/true);
        return Tensors{compute(context, listed.shape(),
                               [&](const Exprs& i) {
                                 return key_of(scores(replaced(i, 2, cast(kIndex, listed(i)))));
                               }),
                       listed};
      },
      [&] { return Tensors{map(scores, key_of), full(context, none, 0)}; });
  const Expr most = sizes[1];
  const Expr most_overlap = cast(boxes.dtype(), suppression.most_overlap);

  // The state is the candidates' standings, and their boxes' numbers.
  const auto attempt = [&](Expr, const Tensors& state) {
    const Expr tried = state[0].dim(2);
    const Expr taken = min(max(tried * kGrowth, most + most / 4 + kSpareCandidates), sizes[0]);
    const Tensor best = best_positions(pool[0], 2, taken, /*descending=*/true);
    const Tensor order = compute(context, best.shape(), [&](const Exprs& i) {
      return read(pool[1], replaced(i, 2, cast(kIndex, best(i))), pool[1].dim(2) > 0, best(i));
    });
    const Tensor initial = compute(context, order.shape(), [&](const Exprs& i) {
      return select(i[2] < cast(kIndex, counts(replaced(i, 2, 0))), standing(kOpen),
                    standing(kClosed));
    });
    const Boxes sorted{extent_along(0, boxes, order, suppression.is_centred),
                       extent_along(1, boxes, order, suppression.is_centred)};
    const Tensor standings = choose(sorted, initial, most, most_overlap);
    const Tensor found = sum(astype(map(standings, is_chosen), DType::I64), {2});
    const Tensor falls_short = map(found, counts, [&](Expr chosen, Expr count) {
      return (chosen < cast(DType::I64, most)) & (cast(DType::I64, taken) < count);
    });
    return ir::Iteration{.next = {standings, order},
                         .proceed = item(reduce(falls_short, Op::Max, {0, 1}), "")};
  };
  const Tensors last =
      ir::loop(context, ir::kLargestSize,
               {full(context, none, standing(kOpen)), full(context, none, 0)}, attempt);
  const Tensor standings = last[0];
  const Tensor order = last[1];

  const Tensor chosen = flat_nonzero(map(standings, is_chosen));
  return compute(context, {chosen.dim(0), 3}, [&](const Exprs& i) {
    const Exprs place = ir::unflatten(cast(kIndex, chosen({i[0]})), standings.shape());
    return select(i[1] < 1, place[0], select(i[1] < 2, place[1], cast(kIndex, order(place))));
  });
}

}  // namespace plait::ops
