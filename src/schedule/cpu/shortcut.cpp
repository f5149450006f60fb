// The fast form is an ordinary map. After it, the last two axes make patches, and each patch in
// which any test fails is computed again in the plain form. That is rare, so its loops are built to
// be short to compile: none is cut into pieces, and rows that are left over are just done twice.
#include "schedule/cpu/shortcut.hpp"

#include "base/support.hpp"
#include "ir/graph.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/accumulators.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

constexpr ptrdiff_t kPatchAxes = 2;
/// The rows of a patch that share the plain form's loads.
constexpr int kRows = 4;

/// As `nest`, without pieces.
void whole_nest(Block& block, std::span<const Loop> loops, const Exprs& exprs, const Body& body) {
  if (loops.empty()) return body(block, exprs);
  const Loop& loop = loops.front();
  repeat(block, *loop.axis.context(), loop.length(), [&](Block& inner, Expr step) {
    whole_nest(inner, loops.subspan(1), substituted(exprs, loop.axis, loop.begin + step), body);
  });
}

Expr points_of(std::span<const Loop> loops) {
  return product(mapped(loops, [](const Loop& loop) { return max(loop.length(), 0); }));
}

/// Whether the test fails anywhere in the patch.
Expr fails_in(Block& block, const Loops& patch, Expr test, const target::Cpu& cpu) {
  Loops loops = filtered(patch, [&](const Loop& loop) { return depends_on(test, loop.axis); });
  if (loops.empty()) return !test;
  const Loop last = loops.back();
  loops.pop_back();
  Reduction any = make_fold(*last.axis.context(), {literal(DType::I32, 0)},
                            [](const Exprs& a, const Exprs& b) { return Exprs{a[0] | b[0]}; });
  any.axes = {last.axis};
  const Accumulators failed(block, any, 1, lanes_for({test}, cpu));
  whole_nest(block, loops, {test}, [&](Block& line, const Exprs& at) {
    vector_loop(line, last, 1, at, DType::I32, cpu, [&](Block& step, const std::vector<Vector>& v) {
      failed.add(step, {cast(DType::I32, v[0].active & !vectorized(at, last.axis, v[0])[0])});
    });
  });
  return ne(failed.total(block)[0], 0);
}

/// Sums `terms` side by side, over their axes, and returns the totals.
Exprs sums_of(Block& block, const Reduction& sum, const Exprs& terms, int lanes) {
  Loops outer = whole_loops(sum.axes);
  const Loop last = outer.back();
  outer.pop_back();
  const int chains = static_cast<int>(terms.size());
  const Accumulators totals(block, sum, chains, lanes);
  whole_nest(block, outer, terms, [&](Block& line, const Exprs& in_line) {
    repeat(
        line, *last.axis.context(), ceil_div(last.end, kSumBlock), [&](Block& part, Expr number) {
          const Loop some{last.axis, number * kSumBlock, min((number + 1) * kSumBlock, last.end)};
          const Accumulators partial(part, sum, chains, lanes);
          whole_nest(part, {&some, 1}, in_line,
                     [&](Block& step, const Exprs& at) { partial.add(step, at); });
          totals.add(part, partial.results());
        });
  });
  return totals.results();
}

/// Sums and stores `kRows` rows of a patch, from row `first`, in these vectors of its columns.
void sum_rows(Block& block, const Assignment& patch, Expr first,
              const std::vector<Vector>& vectors) {
  const Reduction sum = reduction_of(patch.value);
  const Loop& rows = patch.loops.front();
  std::vector<Store> stores;
  Exprs terms;
  for (int i = 0; i < kRows; ++i) {
    const Exprs row =
        substituted({patch.index, sum.values[0]}, rows.axis, min(first + i, rows.end - 1));
    for (const Vector& vector : vectors) {
      const Exprs at = vectorized(row, patch.loops.back().axis, vector);
      stores.push_back({patch.pointer, at[0], {}, vector.active});
      terms.push_back(at[1]);
    }
  }
  const Exprs totals = sums_of(block, sum, terms, vectors[0].width);
  for (size_t i = 0; i < stores.size(); ++i) {
    stores[i].value = totals[i];
    block.emplace_back(stores[i]);
  }
}

void compute_plainly(Block& block, const Assignment& patch, const target::Cpu& cpu) {
  if (patch.value.op() != Op::Reduce) return schedule_map(block, patch, cpu);
  if (patch.loops.size() < kPatchAxes) return schedule_reduction(block, patch, cpu);
  const Loop& rows = patch.loops.front();
  const auto down_the_rows = [&](Block& strip, const std::vector<Vector>& vectors) {
    repeat(strip, *rows.axis.context(), ceil_div(rows.length(), kRows),
           [&](Block& body, Expr group) {
             sum_rows(body, patch, rows.begin + group * kRows, vectors);
           });
  };
  // Half of the registers hold sums.
  const int unroll = cpu.registers / 2 / kRows;
  vector_loop(block, patch.loops.back(), unroll, {patch.index, reduction_of(patch.value).values[0]},
              patch.pointer.dtype(), cpu, down_the_rows);
}

}  // namespace

void schedule_shortcut(Block& block, const Assignment& assignment, const target::Cpu& cpu) {
  const Shortcut shortcut = *shortcut_of(assignment.value);
  Context& context = *assignment.pointer.context();
  Assignment fast = assignment;
  fast.value = shortcut.fast;
  schedule_map(block, fast, cpu);

  const Loops& loops = assignment.loops;
  const auto inside = loops.end() - std::min(kPatchAxes, std::ssize(loops));
  const Loops patch(inside, loops.end());
  const Expr redone = context.local("redone", kIndex);
  block.emplace_back(Let{redone, 0, true});
  whole_nest(block, {loops.begin(), inside}, {shortcut.test, assignment.index, shortcut.plain},
             [&](Block& body, const Exprs& at) {
               If repair{.condition = fails_in(body, patch, at[0], cpu),
                         .then = {Assign{{redone}, {redone + points_of(patch)}}}};
               compute_plainly(repair.then, {assignment.pointer, at[1], at[2], patch}, cpu);
               body.emplace_back(std::move(repair));
             });
  const Expr terms =
      shortcut.plain.op() == Op::Reduce ? volume(reduction_of(shortcut.plain).axes) : Expr(1);
  block.emplace_back(
      Evaluate{call(context, kIndex, kTally, {points_of(loops) * terms, redone * terms})});
}

}  // namespace plait::schedule
