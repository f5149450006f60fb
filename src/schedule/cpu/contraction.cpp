// One scheduler for matmul and every convolution. However many axes the rows have, a table of their
// offsets makes them one; however many the sum has, they are a few strided loops. So a tile is:
//
//   for each block of the sum, small enough for a piece of panel to stay in the first cache
//     for each panel
//       one pass of all the rows, in register tiles
#include "schedule/cpu/contraction.hpp"

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "target/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// The sum's loops, with neighbours that are contiguous in `a` joined.
std::vector<DepthLoop> depth_loops(const PackedSum& sum) {
  std::vector<DepthLoop> loops;
  for (Expr axis : sum.axes.depth) {
    const DepthLoop loop{extent_of(axis), stride_along(sum.a.arg(1), axis)};
    if (!loops.empty() && loops.back().stride == loop.count * loop.stride) {
      loops.back() = {loops.back().count * loop.count, loop.stride};
    } else {
      loops.push_back(loop);
    }
  }
  return loops;
}

/// The sum's loops as passes see them: whole inner loops, and a chunk of the one outside those.
struct Blocking {
  std::vector<DepthLoop> outer;
  DepthLoop chunked;
  Expr chunk;
  std::vector<DepthLoop> inner;
  int64_t inner_steps = 1;
};

Blocking block_depth(std::vector<DepthLoop> loops, int64_t steps) {
  // A sum that is only a little too long is not worth cutting.
  const int64_t limit = steps * 3 / 2;
  Blocking blocking;
  while (loops.size() > 1 && loops.back().count.is_literal() &&
         loops.back().count.bits() * blocking.inner_steps <= limit) {
    blocking.inner_steps *= loops.back().count.bits();
    blocking.inner.insert(blocking.inner.begin(), loops.back());
    loops.pop_back();
  }
  blocking.chunked = loops.back();
  loops.pop_back();
  blocking.outer = std::move(loops);

  const int64_t most = std::max<int64_t>(steps / blocking.inner_steps, 1);
  const auto count = blocking.chunked.count.integer();
  if (!count) {
    blocking.chunk = most;
  } else if (*count * blocking.inner_steps <= limit) {
    blocking.chunk = *count;
  } else {
    blocking.chunk =
        round_up(ceil_div(*count, ceil_div(*count, most)), blocking.inner.empty() ? 4 : 1);
  }
  return blocking;
}

class ContractionScheduler {
 public:
  ContractionScheduler(const PackedSum& sum, RegisterTiles& tiles, const target::Cpu& cpu)
      : sum_(sum),
        tiles_(tiles),
        context_(*sum.axes.column.context()),
        width_(sum.axes.panel_width()),
        columns_(sum.target.loops.back()),
        depth_(volume(sum.axes.depth)),
        blocking_(block_depth(depth_loops(sum),
                              target::depth_block(cpu, width_ / cpu.lanes(sum.a.dtype())))) {}

  void run(Block& block) {
    // Where the first step of the sum finds its operands, and where its first column goes.
    Exprs at = sum_.axes.depth;
    Exprs first(at.size(), 0);
    at.push_back(columns_.axis);
    first.push_back(columns_.begin);
    const Exprs starts = mapped(Exprs{sum_.a.arg(1), sum_.b.arg(1), sum_.target.index},
                                [&](Expr index) { return substitute(index, at, first); });

    Expr rows = 1;
    for (const Loop& loop : loops_of(sum_.axes.rows)) rows = rows * max(loop.length(), 0);
    If any{.condition = rows > 0};
    nest(any.then, loops_of(sum_.axes.batch), sum_.axes.rows, starts,
         [&](Block& body, const Exprs& indices) {
           fill_row_tables(body, indices[0], indices[2]);
           passes(body, indices[1], rows);
         });
    block.emplace_back(std::move(any));
  }

 private:
  Loops loops_of(const Exprs& axes) const {
    return filtered(sum_.target.loops, [&](const Loop& loop) { return contains(axes, loop.axis); });
  }

  void fill_row_tables(Block& block, Expr in_a, Expr in_c) const {
    const Loops rows = loops_of(sum_.axes.rows);
    Expr row = 0;
    for (const Loop& loop : rows) row = row * loop.length() + (loop.axis - loop.begin);
    nest(block, rows, {}, {row, in_a, in_c}, [&](Block& body, const Exprs& at) {
      body.emplace_back(Store{sum_.a_rows, at[0], cast(DType::I64, at[1])});
      body.emplace_back(Store{sum_.c_rows, at[0], cast(DType::I64, at[2])});
    });
  }

  void passes(Block& block, Expr in_b, Expr rows) {
    const Expr chunks = ceil_div(blocking_.chunked.count, blocking_.chunk);
    Shape counts = mapped(blocking_.outer, [](const DepthLoop& loop) { return loop.count; });
    counts.push_back(chunks);
    const Expr blocks = product(counts);
    const Expr panels = ceil_div(columns_.length(), width_);
    const Expr panel_size = depth_ * width_;
    Expr onwards = panels * panel_size;
    for (const Loop& loop : loops_of(sum_.axes.batch)) {
      const Expr stride = stride_along(sum_.b.arg(1), loop.axis);
      if (stride.defined() && loop.length() != Expr(1)) onwards = stride;
    }

    repeat(block, context_, blocks, [&](Block& per_block, Expr number) {
      Exprs position = unflatten(number, counts);
      const Expr start = position.back() * blocking_.chunk;
      position.pop_back();
      Expr in_a = start * blocking_.chunked.stride;
      for (size_t i = 0; i < position.size(); ++i)
        in_a = in_a + position[i] * blocking_.outer[i].stride;
      const Expr steps_before =
          (flatten(position, {counts.begin(), counts.end() - 1}) * blocking_.chunked.count +
           start) *
          blocking_.inner_steps;

      std::vector<DepthLoop> depth = blocking_.inner;
      const Expr count = min(blocking_.chunk, blocking_.chunked.count - start);
      if (count != Expr(1) || depth.empty())
        depth.insert(depth.begin(), {count, blocking_.chunked.stride});

      repeat(per_block, context_, panels, [&](Block& body, Expr panel) {
        const Expr first_panel = in_b + steps_before * width_;
        const Expr here = first_panel + panel * panel_size;
        // After the last panel comes the next block, and after the last block the next batch or
        // tile.
        const Expr after =
            select(number + 1 < blocks, first_panel + count * blocking_.inner_steps * width_,
                   in_b + onwards);
        body.emplace_back(Evaluate{tiles_.call(
            {.a = address(sum_.a.arg(0), in_a),
             .a_rows = sum_.a_rows,
             .b = address(sum_.b.arg(0), here),
             .c = address(sum_.target.pointer, panel * width_),
             .c_rows = sum_.c_rows,
             .rows = rows,
             .depth = depth,
             .accumulates = number > 0,
             .next_b = address(sum_.b.arg(0), select(panel + 1 < panels, here + panel_size, after)),
             .width = width_})});
      });
    });
  }

  const PackedSum& sum_;
  RegisterTiles& tiles_;
  Context& context_;
  int width_;
  Loop columns_;
  Expr depth_;
  Blocking blocking_;
};

}  // namespace

void schedule_contraction(Block& block, const PackedSum& sum, RegisterTiles& tiles,
                          const target::Cpu& cpu) {
  If empty{.condition = eq(volume(sum.axes.depth), 0)};
  ContractionScheduler(sum, tiles, cpu).run(empty.condition.is_false() ? block : empty.otherwise);
  if (empty.condition.is_false()) return;
  Assignment zeros = sum.target;
  zeros.value = literal(sum.a.dtype(), 0);
  schedule_map(empty.then, zeros, cpu);
  block.emplace_back(std::move(empty));
}

}  // namespace plait::schedule
