// Maps: vectors along the last axis, which is contiguous in what is stored.
#include "base/support.hpp"
#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

using namespace ir;

void schedule_map(Block& block, Assignment assignment, const target::Cpu& cpu) {
  const Expr pointer = assignment.pointer;
  Loops& loops = assignment.loops;
  Exprs exprs{assignment.index, assignment.value};
  merge_loops(loops, exprs);
  if (loops.empty()) {
    block.emplace_back(Store{pointer, exprs[0], exprs[1]});
    return;
  }

  const Loop last = loops.back();
  loops.pop_back();
  nest(block, loops, {last.axis}, exprs, [&](Block& row, const Exprs& row_exprs) {
    for_each_piece(last, {}, row_exprs, [&](const Loop& piece, const Exprs& piece_exprs) {
      vector_loop(row, piece, 1, piece_exprs, pointer.dtype(), cpu,
                  [&](Block& step, const std::vector<Vector>& vectors) {
                    const Exprs wide = vectorized(piece_exprs, piece.axis, vectors[0]);
                    step.emplace_back(Store{pointer, wide[0], wide[1], vectors[0].active});
                  });
    });
  });
}

}  // namespace plait::schedule
