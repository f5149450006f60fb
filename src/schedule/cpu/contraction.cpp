// One scheduler for matmul and every convolution. However many axes the rows have, a table of their
// offsets makes them one; however many the sum has, they are a few strided loops. So a tile is:
//
//   for each block of the sum, small enough for a piece of panel to stay in the first cache
//     for each panel
//       one pass of all the rows, in register tiles
//
// An encoded panel is decoded in registers if the rows are few. Otherwise each piece is decoded
// into the first cache, just before its pass.
#include "schedule/cpu/contraction.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/block_scaled.hpp"
#include "schedule/cpu/paired.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// The sum's loops, with neighbours that are contiguous in `a` joined. A block that has
/// parameters of its own stays the innermost loop.
std::vector<DepthLoop> depth_loops(const PackedSum& sum) {
  std::vector<DepthLoop> loops;
  for (Expr axis : sum.axes.depth) {
    const DepthLoop loop{extent_of(axis), stride_along(sum.a.arg(1), axis)};
    ensure(loop.stride.defined(), "the operand of a contraction has no fixed stride");
    if (!loops.empty() && axis != sum.axes.block[0] &&
        loops.back().stride == loop.count * loop.stride) {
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

Blocking block_depth(std::vector<DepthLoop> loops, int64_t steps, int group) {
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

  const int64_t multiple = blocking.inner.empty() ? 4 * group : 1;
  const int64_t most = round_up(std::max<int64_t>(steps / blocking.inner_steps, 1), multiple);
  const auto count = blocking.chunked.count.integer();
  if (!count) {
    blocking.chunk = most;
  } else if (*count * blocking.inner_steps <= limit) {
    blocking.chunk = *count;
  } else {
    blocking.chunk = round_up(ceil_div(*count, ceil_div(*count, most)), multiple);
  }
  return blocking;
}

class ContractionScheduler {
 public:
  ContractionScheduler(const PackedSum& sum, const Scratch& scratch, RegisterTiles& tiles,
                       const target::Cpu& cpu)
      : sum_(sum),
        scratch_(scratch),
        tiles_(tiles),
        cpu_(cpu),
        context_(*sum.axes.column.context()),
        format_(PanelFormat::of(sum.axes, cpu)),
        vectors_(format_.width * format_.product->lanes / cpu.lanes(sum.target.pointer.dtype())),
        columns_(sum.target.loops.back()),
        a_rows_(scratch("a_rows", DType::I64, sum.most_rows)),
        c_rows_(scratch("c_rows", DType::I64, sum.most_rows)) {}

  void run(Block& block) {
    // Where the first step of the sum finds its operands, and where its first column goes.
    Exprs at = sum_.axes.depth;
    Exprs first(at.size(), 0);
    at.push_back(columns_.axis);
    first.push_back(columns_.begin);
    Exprs starts{sum_.a.arg(1), sum_.target.index};
    for (Expr load : sum_.b) starts.push_back(load.arg(1));
    starts = mapped(starts, [&](Expr index) { return substitute(index, at, first); });

    Expr rows = 1;
    for (const Loop& loop : loops_of(sum_.axes.rows)) rows = rows * max(loop.length(), 0);
    If any{.condition = rows > 0};
    nest(any.then, loops_of(sum_.axes.batch), sum_.axes.rows, starts,
         [&](Block& body, const Exprs& indices) {
           fill_row_tables(body, loops_of(sum_.axes.rows), {a_rows_, c_rows_},
                           {indices[0], indices[1]});
           all_rows(body, {indices.begin() + 2, indices.end()}, rows);
         });
    block.emplace_back(std::move(any));
  }

 private:
  Loops loops_of(const Exprs& axes) const {
    return filtered(sum_.target.loops, [&](const Loop& loop) { return contains(axes, loop.axis); });
  }

  /// In passes of about `steps` steps.
  Blocking blocking(int64_t steps) const {
    const int64_t block = format_.has_blocks ? volume(sum_.axes.block).bits() : 0;
    return block_depth(depth_loops(sum_), std::max(steps * format_.product->terms, block),
                       format_.group());
  }

  void all_rows(Block& block, const Exprs& in_b, Expr rows) {
    const auto multiply = [&](Block& body, const Pass& pass, Expr /*columns*/) {
      body.emplace_back(Evaluate{tiles_.call(pass)});
    };
    const Blocking cached = blocking(target::depth_block(cpu_, vectors_));
    if (!format_.is_encoded()) {
      passes(block, cached, in_b, rows, [&](Block& body, const Pass& pass, Expr columns) {
        if (extent_of(columns_.axis).is_literal() || vectors_ == 1) return multiply(body, pass, {});
        If few{.condition = 2 * columns <= format_.width};
        by_vectors(few.then, pass, columns);
        multiply(few.otherwise, pass, {});
        body.emplace_back(std::move(few));
      });
      return;
    }
    // One tile reads each panel once, so long passes keep those reads in order.
    constexpr int64_t kLongestPass = 2048;
    If few{.condition = rows <= target::decoding_rows(cpu_, *format_.product, vectors_)};
    if (format_.product->is_paired) {
      const Expr left =
          few.condition.is_true() ? rows : in_pairs(block, in_b, rows, !few.condition);
      If any{.condition = left > 0};
      passes(any.then, blocking(kLongestPass), in_b, left, multiply);
      block.emplace_back(std::move(any));
      return;
    }
    if (!few.condition.is_false()) passes(few.then, blocking(kLongestPass), in_b, rows, multiply);
    if (!few.condition.is_true()) {
      const Expr decoded = scratch_("decoded", format_.weights[0].dtype(),
                                    cached.chunk * cached.inner_steps * format_.width);
      passes(few.otherwise, cached, in_b, rows, [&](Block& body, Pass pass, Expr columns) {
        body.emplace_back(Evaluate{tiles_.decode(pass, decoded)});
        pass.b = {decoded};
        pass.next_bytes = ceil_div(pass.next_bytes, format_.updates());
        pass.format = format_.decoded();
        multiply(body, pass, columns);
      });
    }
    block.emplace_back(std::move(few));
  }

  /// Takes the rows that can be scaled, if it `pays`. Returns how many are left in the tables.
  Expr in_pairs(Block& block, const Exprs& in_b, Expr rows, Expr pays) {
    const Expr panels = address(sum_.b[0].arg(0), in_b[0]);
    const Pass whole{.a = sum_.a.arg(0),
                     .a_rows = a_rows_,
                     .b = {panels, address(sum_.b[1].arg(0), in_b[1])},
                     .c = sum_.target.pointer,
                     .c_rows = c_rows_,
                     .rows = rows,
                     .depth = depth_loops(sum_),
                     .next_bytes = sum_.stays_cached ? 0 : format_.width * size_of(panels.dtype()),
                     .format = format_};
    const auto& [copy, held, key] = sum_.scaled;
    const PairedRows paired{.copy = copy,
                            .panels = ceil_div(columns_.length(), format_.width),
                            .table_stride = tensor_of(sum_.axes.parameters[0]).shape().back(),
                            .lists = scratch_("lists", DType::I64, 2 * sum_.most_rows),
                            .counts = scratch_("counts", DType::I64, 2),
                            .widened = scratch_("widened", DType::F32, widened_size(whole, cpu_))};
    const auto count = [&](int which) { return cast(kIndex, load(paired.counts, which)); };
    const Expr terms = columns_.length() * sum_.panel_depth;
    const Expr left = context_.local("left", kIndex);
    block.emplace_back(Let{left, rows, true});
    block.emplace_back(
        If{pays & (columns_.length() > 0),
           {If{ne(held, key),
               {Assign{{held}, {key}}, Evaluate{scale_rows(whole, copy, tiles_, cpu_)}}},
            Evaluate{multiply_pairs(whole, paired, tiles_, cpu_)}, Assign{{left}, {count(1)}},
            Evaluate{call(context_, kIndex, kTally, {rows * terms, (rows - count(0)) * terms})}}});
    return left;
  }

  /// The width of a panel is chosen for its columns, if they are known. If not, it may be mostly
  /// empty, and then this takes just the vectors that it has.
  void by_vectors(Block& block, const Pass& pass, Expr columns) {
    const int lanes = format_.width / vectors_;
    repeat(block, context_, ceil_div(columns, lanes), [&](Block& body, Expr vector) {
      Pass narrow = pass;
      narrow.b[0] = address(pass.b[0], vector * lanes * format_.product->terms);
      narrow.c = address(pass.c, vector * lanes);
      narrow.is_narrow = true;
      body.emplace_back(Evaluate{tiles_.call(narrow)});
    });
  }

  /// The same address, as one of other elements.
  Expr retyped(Block& block, Expr pointer, DType dtype) const {
    if (pointer.dtype() == dtype) return pointer;
    const Expr var = context_.local("b", pointer_to(dtype));
    block.emplace_back(Let{var, pointer});
    return var;
  }

  /// The parameters of a panel, from some term of the sum on.
  Exprs parameters(const Exprs& in_b, Expr panel, Expr term) const {
    const Expr block = volume(sum_.axes.block);
    const Expr blocks_before =
        format_.has_blocks ? panel * (volume(sum_.axes.depth) / block) + term / block : panel;
    Exprs pointers;
    for (size_t i = 1; i < in_b.size(); ++i)
      pointers.push_back(address(sum_.b[i].arg(0), in_b[i] + blocks_before * format_.width));
    return pointers;
  }

  /// `take` is also given the columns from the start of the panel on.
  void passes(Block& block, const Blocking& blocking, const Exprs& in_b, Expr rows,
              const std::function<void(Block&, const Pass&, Expr columns)>& take) {
    const Expr panels_at = sum_.b[0].arg(0);
    const int width = format_.width;
    const int step = width * format_.product->lanes;
    const auto elements = [&](Expr terms) { return terms / format_.group() * step; };
    Shape counts = mapped(blocking.outer, [](const DepthLoop& loop) { return loop.count; });
    counts.push_back(ceil_div(blocking.chunked.count, blocking.chunk));
    const Expr blocks = product(counts);
    const Expr panels = ceil_div(columns_.length(), width);
    const Expr panel_size = elements(sum_.panel_depth);
    Expr onwards = panels * panel_size;
    for (const Loop& loop : loops_of(sum_.axes.batch)) {
      const Expr stride = stride_along(sum_.b[0].arg(1), loop.axis);
      if (stride.defined() && loop.length() != Expr(1)) onwards = stride;
    }

    repeat(block, context_, blocks, [&](Block& per_block, Expr number) {
      Exprs position = unflatten(number, counts);
      const Expr start = position.back() * blocking.chunk;
      position.pop_back();
      Expr in_a = start * blocking.chunked.stride;
      for (size_t i = 0; i < position.size(); ++i)
        in_a = in_a + position[i] * blocking.outer[i].stride;
      const Expr terms_before =
          (flatten(position, {counts.begin(), counts.end() - 1}) * blocking.chunked.count + start) *
          blocking.inner_steps;

      std::vector<DepthLoop> depth = blocking.inner;
      const Expr count = min(blocking.chunk, blocking.chunked.count - start);
      if (count != Expr(1) || depth.empty())
        depth.insert(depth.begin(), {count, blocking.chunked.stride});

      repeat(per_block, context_, panels, [&](Block& body, Expr panel) {
        const Expr first_panel = in_b[0] + elements(terms_before);
        const Expr here = first_panel + panel * panel_size;
        // After the last panel comes the next block, and after the last block the next batch or
        // tile.
        const Expr after =
            select(number + 1 < blocks, first_panel + elements(count * blocking.inner_steps),
                   in_b[0] + onwards);
        const Expr next = address(panels_at, select(panel + 1 < panels, here + panel_size, after));
        Exprs b{retyped(body, address(panels_at, here), format_.stored[0].dtype())};
        append(b, parameters(in_b, panel, terms_before));
        take(body,
             {.a = address(sum_.a.arg(0), in_a),
              .a_rows = a_rows_,
              .b = b,
              .c = address(sum_.target.pointer, panel * width),
              .c_rows = c_rows_,
              .rows = rows,
              .depth = depth,
              .accumulates = number > 0,
              .next_b = retyped(body, next, DType::U8),
              .next_bytes = sum_.stays_cached ? 0 : step * size_of(panels_at.dtype()),
              .format = format_},
             columns_.length() - panel * width);
      });
    });
  }

  const PackedSum& sum_;
  const Scratch& scratch_;
  RegisterTiles& tiles_;
  const target::Cpu& cpu_;
  Context& context_;
  PanelFormat format_;
  int vectors_;
  Loop columns_;
  Expr a_rows_;
  Expr c_rows_;
};

}  // namespace

void fill_row_tables(Block& block, const Loops& rows, const Exprs& tables, Exprs indices) {
  Expr row = 0;
  for (const Loop& loop : rows) row = row * loop.length() + (loop.axis - loop.begin);
  indices.push_back(row);
  nest(block, rows, {}, indices, [&](Block& body, const Exprs& at) {
    for (size_t i = 0; i < tables.size(); ++i)
      body.emplace_back(Store{tables[i], at.back(), cast(DType::I64, at[i])});
  });
}

void schedule_contraction(Block& block, const PackedSum& sum, const Scratch& scratch,
                          RegisterTiles& tiles, const target::Cpu& cpu) {
  if (sum.a_scale.defined()) return schedule_block_scaled(block, sum, scratch, tiles, cpu);
  If empty{.condition = eq(volume(sum.axes.depth), 0)};
  ContractionScheduler(sum, scratch, tiles, cpu)
      .run(empty.condition.is_false() ? block : empty.otherwise);
  if (empty.condition.is_false()) return;
  Assignment zeros = sum.target;
  zeros.value = literal(sum.target.pointer.dtype(), 0);
  schedule_map(empty.then, zeros, cpu);
  block.emplace_back(std::move(empty));
}

}  // namespace plait::schedule
