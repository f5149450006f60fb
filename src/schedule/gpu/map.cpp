// Neighbouring threads write neighbouring elements. An operand that lies the other way is read in
// squares, which are turned round in shared memory.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "schedule/gpu/work.hpp"
#include "schedule/nest.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

constexpr int kSquare = 32;
/// With a shorter side, too little of each square would be used.
constexpr int64_t kShortestSide = 8;

Exprs parts_of(const Assignments& writes) {
  Exprs parts;
  for (const Assignment& write : writes) append(parts, Exprs{write.index, write.value});
  return parts;
}

Work with_merged_axes(Work work) {
  Loops loops = whole_loops(work.axes);
  Exprs parts = parts_of(work.writes);
  merge_loops(loops, parts);
  work.axes = mapped(loops, [](const Loop& loop) { return loop.axis; });
  for (size_t i = 0; i < work.writes.size(); ++i)
    work.writes[i] = {work.writes[i].pointer, parts[2 * i], parts[2 * i + 1]};
  return work;
}

void in_order(Writer& out, const Work& work) {
  const Expr total = volume(work.axes);
  const bool is_small = total.is_literal() && total.bits() < out.tuning().fewest_for_wide_accesses;
  const bool is_narrow = std::ranges::all_of(
      work.writes, [](const Assignment& write) { return size_of(write.pointer.dtype()) <= 2; });
  const int width = is_small ? 1 : is_narrow ? 8 : 4;
  out.kernel(ceil_div(total, width * kGroupThreads), kGroupThreads, [&] {
    const Expr run = out.group() * kGroupThreads + out.thread();
    out.within("run", run, total / width, [&](Expr whole) {
      const Lanes lanes(out, width);
      lanes.write(placed(work.writes, point_at(work.axes, whole * width + lanes.slot())));
    });
    if (is_multiple(total, width)) return;
    out.within("rest", run, total % width, [&](Expr rest) {
      Lanes(out, 1).write(placed(work.writes, point_at(work.axes, total / width * width + rest)));
    });
  });
}

/// The axis along which a large operand is contiguous, if that is not the last.
struct Crosswise {
  Expr axis;
  Exprs loads;
};

Crosswise find_crosswise(const Work& work, int shared_bytes) {
  const auto is_long = [](Expr axis) { return hinted(extent_of(axis)) >= kShortestSide; };
  Crosswise found;
  if (work.axes.size() < 2 || !is_long(work.axes.back())) return found;
  for (Expr e : subexpressions(parts_of(work.writes))) {
    if (e.op() != Op::Load || e.arg(1).node().reads || e.arg(2).node().reads) continue;
    const Expr along_last = stride_along(e.arg(1), work.axes.back());
    if (!along_last.defined() || !is_uniform(along_last) || hinted(along_last) < kShortestSide)
      continue;
    const auto axis = std::ranges::find_if(work.axes, [&](Expr other) {
      return is_long(other) && stride_along(e.arg(1), other) == Expr(1);
    });
    if (axis == work.axes.end() || (found.axis.defined() && found.axis != *axis)) continue;
    shared_bytes -= kSquare * (kSquare + 1) * size_of(e.dtype());
    if (shared_bytes < 0) break;
    found.axis = *axis;
    found.loads.push_back(e);
  }
  return found;
}

void by_squares(Writer& out, const Work& work, const Crosswise& crosswise) {
  const Expr down = crosswise.axis;
  const Expr across = work.axes.back();
  Exprs squares = filtered(work.axes, [&](Expr axis) { return axis != down && axis != across; });
  const Expr square_down = out.context().axis(ceil_div(extent_of(down), kSquare));
  const Expr square_across = out.context().axis(ceil_div(extent_of(across), kSquare));
  append(squares, Exprs{square_down, square_across});

  out.kernel(volume(squares), kGroupThreads, [&] {
    const Substitution square = point_at(squares, out.group());
    const auto at = [&](Expr row, Expr column,
                        const std::function<void(const Substitution&)>& body) {
      out.within("row", square.at(square_down) * kSquare + row, extent_of(down), [&](Expr i) {
        out.within("column", square.at(square_across) * kSquare + column, extent_of(across),
                   [&](Expr j) { body(square + Substitution{{down, i}, {across, j}}); });
      });
    };
    // A longer row than the square's puts the elements of a column in different banks.
    constexpr int kPitch = kSquare + 1;
    constexpr int kLines = kGroupThreads / kSquare;
    const Exprs tiles = mapped(
        crosswise.loads, [&](Expr e) { return out.shared("square", e.dtype(), kSquare * kPitch); });
    const Expr fast = out.thread() % kSquare;
    out.unrolled(kSquare / kLines, [&](Expr pass) {
      const Expr slow = pass * kLines + out.thread() / kSquare;
      at(fast, slow, [&](const Substitution& point) {
        for (size_t i = 0; i < tiles.size(); ++i)
          out.store(tiles[i], fast * kPitch + slow, substitute(crosswise.loads[i], point));
      });
    });
    out.barrier();
    out.unrolled(kSquare / kLines, [&](Expr pass) {
      const Expr slow = pass * kLines + out.thread() / kSquare;
      at(slow, fast, [&](Substitution point) {
        for (size_t i = 0; i < tiles.size(); ++i)
          point[crosswise.loads[i]] = load(tiles[i], slow * kPitch + fast);
        Lanes(out, 1).write(placed(work.writes, point));
      });
    });
  });
}

}  // namespace

void schedule_map(Writer& out, const Work& work) {
  const Work merged = with_merged_axes(work);
  const Crosswise crosswise = find_crosswise(merged, out.gpu().shared_bytes);
  if (crosswise.axis.defined()) {
    by_squares(out, merged, crosswise);
  } else {
    in_order(out, merged);
  }
}

}  // namespace plait::schedule::gpu
