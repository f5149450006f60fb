// FlashAttention's schedule for an online softmax. A group keeps a tile of queries in shared memory
// and goes along the keys a tile at a time. Scores never reach global memory: each tile's become
// exponentials in registers, and the sums so far are rescaled when a row's maximum grows. With few
// queries, the keys are split among groups too.
#include "fuse/gpu/attention.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/builtin.hpp"
#include "schedule/gpu/key_range.hpp"
#include "schedule/gpu/loader.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

constexpr int kSmallest = fuse::kSmallestAttentionTile;

/// Queries by keys, and queries by columns. A thread has the same rows of both.
struct Tiles {
  Tile scores;
  Tile sums;
  fuse::AttentionPanels panels;
};

class Attention {
 public:
  Attention(Writer& out, const Work& work)
      : out_(out), work_(work), fold_(work.folds[0].reduction), products_(work.attention.value()) {
    if (work.part.defined()) products_.batch.insert(products_.batch.begin(), work.part);
  }

  Expr rows() const { return volume(products_.queries.side); }
  Expr groups(const Tiles& tiles) const {
    return volume(products_.batch) * ceil_div(rows(), tiles.sums.rows);
  }

  /// The largest that fit, with at most `most` queries.
  Tiles tiles(int most) const {
    const target::Gpu& gpu = out_.gpu();
    const auto* op = instruction_for(products_.queries, products_.keys, gpu);
    if (most == kSmallest || op != instruction_for(products_.values, products_.values, gpu))
      op = nullptr;

    for (int rows = most; rows >= kSmallest; rows /= 2) {
      for (int keys = gpu.tuning.largest_attention_tile; keys >= kSmallest && 2 * keys >= rows;
           keys /= 2) {
        const fuse::AttentionPanels panels = panels_for(products_, rows, keys, op, gpu);
        if (panels.bytes(gpu) > gpu.shared_bytes) continue;
        const Grid grid =
            op != nullptr ? Grid{{1, rows / op->m, 1}} : Grid{{kSmallest, kSmallest, 1}};
        return {{rows, keys, panels.keys.depth, grid, op},
                {rows, panels.values.side, keys, grid, op},
                panels};
      }
    }
    // Fusion has seen only to it that the smallest fit, which take no instruction.
    ensure(most > kSmallest, "no tile of attention fits in shared memory");
    return tiles(kSmallest);
  }

  void write(const Tiles& tiles, const KeyRange& range) {
    out_.kernel(groups(tiles), tiles.sums.threads(out_.gpu()), [&] {
      // The last queries have the most keys, so they go first.
      const Expr number = range.is_uneven() ? groups(tiles) - 1 - out_.group() : out_.group();
      place_ = place_tile(out_, number, products_.batch, products_.queries.side, tiles.sums.rows,
                          products_.values.side, tiles.sums.columns);
      const Multiplier second(out_, tiles.sums);
      const State state{along_rows(Op::Max, second, "top"), along_rows(Op::Add, second, "total"),
                        second.zeros(DType::F32, "acc")};
      const Steps steps = steps_of(out_, work_, place_.batch, tiles.sums.depth);
      go_along_keys(tiles, second, state,
                    range.narrow(steps, tiles.sums.depth, place_, tiles.sums.rows));
      fold_across(out_, state.totals, second.row_team());
      write_tile(out_, work_, place_, second, 0, second.row_slots(), [&](Expr row, Expr column) {
        return Exprs{state.tops.at(row)[0], state.totals.at(row)[0],
                     state.sums.at(second.position(row, column))[0]};
      });
    });
  }

 private:
  /// Each thread's totals are of its own keys, until the end.
  struct State {
    Tuples tops;
    Tuples totals;
    Tuples sums;
  };

  Tuples along_rows(Op op, const Multiplier& multiplier, const char* name) const {
    const Expr identity = op == Op::Max ? lowest(DType::F32) : literal(DType::F32, 0);
    const Combiner combiner = [&](const Exprs& a, const Exprs& b) {
      return Exprs{apply(op, {a[0], b[0]})};
    };
    return {out_, make_fold(out_.context(), {identity}, combiner), multiplier.row_slots(), name};
  }

  Loader loader(const Operand& operand, const Panel& panel) const {
    return {out_, {substitute(operand.value, place_.batch), operand.side, operand.depth}, panel, 1};
  }

  /// Keys arrive during the second product, and values during the first.
  void go_along_keys(const Tiles& tiles, const Multiplier& second, const State& state,
                     const Steps& steps) const {
    const Loader queries = loader(products_.queries, tiles.panels.queries);
    const Loader keys = loader(products_.keys, tiles.panels.keys);
    const Loader values = loader(products_.values, tiles.panels.values);
    Panel exponentials = tiles.panels.exponentials;
    const bool in_registers = Multiplier::takes_sums(tiles.sums);
    if (!in_registers)
      exponentials.pointer = out_.shared("powers", exponentials.dtype, exponentials.size());
    const auto arrive = [&](const Loader& loader) {
      loader.finish(0);
      if (queries.is_async() || loader.is_async()) {
        out_.add(commit_copies(out_.context()));
        out_.add(await_copies(out_.context(), 0));
      }
      out_.barrier();
    };

    const Multiplier first(out_, tiles.scores);
    const auto start_keys = [&](Expr wanted) {
      out_.within("ahead", wanted, steps.count,
                  [&](Expr step) { keys.start(steps.first + step, 0, 0); });
    };
    out_.when(steps.count > 0, [&] {
      queries.start(place_.row_tile, 0, 0);
      queries.finish(0);
    });
    start_keys(0);
    out_.repeat(
        steps.count,
        [&](Expr step) {
          arrive(keys);
          values.start(0, steps.first + step, 0);
          const Tuples scores = first.zeros(DType::F32, "scores");
          first.multiply(scores, queries.panel(), keys.panel());
          const Tuples tops = apply_formula(first, scores, (steps.first + step) * tiles.sums.depth);
          exponentiate(first, second, scores, tops, state, tiles.sums.instruction != nullptr);
          if (!in_registers) first.store(scores, exponentials);
          arrive(values);
          start_keys(step + 1);
          if (in_registers) return second.multiply(state.sums, scores, values.panel());
          second.multiply(state.sums, exponentials, values.panel());
        },
        "step");
  }

  /// Turns products into scores, with -inf beyond the last key. Returns each row's maximum.
  Tuples apply_formula(const Multiplier& first, const Tuples& scores, Expr first_key) const {
    const Expr length = volume(work_.inner);
    Tuples tops = along_rows(Op::Max, first, "block_top");
    out_.unrolled(
        first.row_slots(),
        [&](Expr i) {
          const Expr row =
              out_.index("row", min(place_.first_row + first.row(i), rows() - 1), rows());
          out_.unrolled(first.column_slots(), [&](Expr j) {
            const Expr key = first_key + first.column(j);
            Substitution point =
                place_.batch + point_at(products_.queries.side, row) +
                point_at(work_.inner, out_.index("key", min(key, length - 1), length));
            point[products_.scores] = scores.at(first.position(i, j))[0];
            scores.set(
                first.position(i, j),
                {select(key < length, substitute(fold_.values[0], point), lowest(DType::F32))});
            tops.add(i, scores.at(first.position(i, j)));
          });
        },
        "i");
    fold_across(out_, tops, first.row_team());
    return tops;
  }

  /// Turns scores into exponentials, and brings the state to the new maximum.
  void exponentiate(const Multiplier& first, const Multiplier& second, const Tuples& scores,
                    const Tuples& block_tops, const State& state, bool are_rounded) const {
    out_.unrolled(
        first.row_slots(),
        [&](Expr i) {
          const Expr before = out_.let("before", state.tops.at(i)[0]);
          state.tops.add(i, block_tops.at(i));
          const Expr shift = out_.let("shift", fuse::shift_for(state.tops.at(i)[0]));
          const Expr factor = out_.let("factor", exp(before - shift));
          state.totals.set(i, {state.totals.at(i)[0] * factor});
          out_.unrolled(second.column_slots(), [&](Expr j) {
            state.sums.set(second.position(i, j),
                           {state.sums.at(second.position(i, j))[0] * factor});
          });
          out_.unrolled(first.column_slots(), [&](Expr j) {
            const Expr exponent = scores.at(first.position(i, j))[0] - shift;
            const Expr power = out_.let("power", are_rounded ? rough_exp(exponent) : exp(exponent));
            state.totals.add(i, {power});
            scores.set(first.position(i, j), {power * products_.headroom});
          });
        },
        "i");
  }

  Writer& out_;
  const Work& work_;
  const Reduction& fold_;
  fuse::AttentionProducts products_;
  TilePlace place_;
};

}  // namespace

void schedule_attention(Writer& out, const Work& work) {
  const KeyRange range(out, work);
  Attention attention(out, work);
  const auto few_queries = [&] {
    const Tiles tiles = attention.tiles(kSmallest);
    in_parts(
        out, work,
        parts_to_fill(out, work, attention.groups(tiles), 2, out.tuning().fewest_keys_per_group),
        [&](const Work& some) { Attention(out, some).write(tiles, range); });
  };
  out.when(attention.rows() <= kSmallest, few_queries,
           [&] { attention.write(attention.tiles(out.tuning().largest_attention_tile), range); });
}

}  // namespace plait::schedule::gpu
