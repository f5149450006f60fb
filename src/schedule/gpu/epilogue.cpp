#include "schedule/gpu/epilogue.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// The runs whose operands a thread loads before it writes any, since a write may alias them.
constexpr int kRunsTogether = 4;

/// The batch, row and column of a tile. They go down bands of rows, so that those which run
/// together cover a square and share both operands in the cache.
Exprs in_bands(Expr number, const Shape& grid, int band) {
  if (proves(grid[1] <= 1) || proves(grid[2] <= band)) return unflatten(number, grid);
  const Exprs at = unflatten(number, {grid[0], grid[1] * grid[2]});
  const Expr first_row = at[1] / (band * grid[2]) * band;
  const Expr in_band = at[1] % (band * grid[2]);
  const Expr height =
      is_multiple(grid[1], band) ? Expr(band) : max(min(grid[1] - first_row, band), 1);
  return {at[0], first_row + in_band % height, in_band / height};
}

Panel staging_for(const Tile& tile, bool runs_down) {
  return {is_float(tile.instruction->operands) ? DType::F32 : DType::I32, tile.rows, tile.columns,
          runs_down};
}

/// One thread's share of a tile that is in shared memory: runs along a row, or else down a column.
class StagedRuns {
 public:
  StagedRuns(Writer& out, const Work& work, const TilePlace& place, const Tile& tile)
      : out_(out), work_(work), place_(place), tile_(tile) {
    const Assignment& main = work.writes.back();
    panel_ = staging_for(
        tile, !fuse::runs_along({load(main.pointer, main.index)}, place.columns, place.rows));
    const int most = std::min(target::kWidestAccess / size_of(main.pointer.dtype()), 8);
    width_ = lanes_dividing(volume(panel_.is_depth_major ? place.rows : place.columns),
                            std::min(most, tile.rows * tile.columns / out.threads()));
  }

  int count() const { return tile_.rows * tile_.columns / (width_ * out_.threads()); }

  /// Its place in the tile, and its writes in terms of the fold's result.
  struct Run {
    Lanes lanes;
    Expr row, column, exists;
    Assignments writes;
  };

  /// Beyond the results' edge, it loads the operands of another run.
  Run fetch(Expr pass) const {
    const bool runs_down = panel_.is_depth_major;
    const int runs = (runs_down ? tile_.rows : tile_.columns) / width_;
    const Expr own = pass * out_.threads() + out_.thread();
    const Lanes lanes(out_, width_);
    Run run{.lanes = lanes, .exists = boolean(true)};
    Substitution point = place_.batch;
    const auto locate = [&](const Exprs& axes, Expr first, bool is_along) {
      const int step = is_along ? width_ : 1;
      const Expr slot = is_along ? lanes.slot() : Expr(0);
      const Expr in_tile = is_along ? own % runs : own / runs;
      const Expr wanted = *exact_quotient(first, step) + in_tile;
      const Expr end = *exact_quotient(volume(axes), step);
      run.exists = run.exists & (wanted < end);
      point =
          point +
          point_at(axes,
                   out_.index(is_along ? "run" : "line", min(wanted, end - 1), end) * step + slot);
      return in_tile * step + slot;
    };
    run.row = locate(place_.rows, place_.first_row, runs_down);
    run.column = locate(place_.columns, place_.first_column, !runs_down);
    run.writes = placed(work_.writes, point);
    const Exprs values = lanes.fetch(mapped(run.writes, std::mem_fn(&Assignment::value)));
    for (size_t i = 0; i < values.size(); ++i) run.writes[i].value = values[i];
    return run;
  }

  void stage(const Tuples& sums, Expr scratch) {
    panel_.pointer = out_.view("sums", panel_.dtype, scratch);
    out_.barrier();
    Multiplier(out_, tile_).store(sums, panel_);
    out_.barrier();
  }

  void write(const Run& run) const {
    const auto share = [&](int n) {
      return load(panel_.pointer, panel_.index(n, run.row, run.column));
    };
    Expr sum = share(0);
    for (int n = 1; n < tile_.grid.extents[2]; ++n) sum = sum + share(n);
    out_.when(run.exists,
              [&] { run.lanes.write(placed(run.writes, {{work_.folds[0].results[0], sum}})); });
  }

 private:
  Writer& out_;
  const Work& work_;
  const TilePlace& place_;
  const Tile& tile_;
  Panel panel_;
  int width_;
};

}  // namespace

TilePlace place_tile(Writer& out, Expr number, const Exprs& batch, const Exprs& rows, int tile_rows,
                     const Exprs& columns, int tile_columns) {
  const Shape grid{volume(batch), ceil_div(volume(rows), tile_rows),
                   ceil_div(volume(columns), tile_columns)};
  const Exprs at = in_bands(number, grid, out.tuning().band_rows);
  TilePlace place{.batch = point_at(batch, at[0]), .rows = rows, .columns = columns};
  for (Expr axis : batch)
    place.batch[axis] = out.index("batch", place.batch[axis], extent_of(axis));
  place.row_tile = out.index("row_tile", at[1], grid[1]);
  place.column_tile = out.index("column_tile", at[2], grid[2]);
  place.first_row = place.row_tile * tile_rows;
  place.first_column = place.column_tile * tile_columns;
  return place;
}

Steps steps_of(Writer& out, const Work& work, const Substitution& batch, int depth) {
  const Expr all = ceil_div(volume(work.inner), depth);
  if (!work.part.defined()) return {0, all};
  const Expr each = *exact_quotient(work.span(), depth);
  const Expr first = out.index("first", batch.at(work.part) * each, all);
  return {first, min(each, all - first)};
}

void write_tile(Writer& out, const Work& work, const TilePlace& place, const Multiplier& multiplier,
                Expr first_slot, int row_slots, const std::function<Exprs(Expr, Expr)>& results) {
  const int width = lanes_dividing(volume(place.columns), multiplier.column_run());
  const Expr runs = *exact_quotient(volume(place.columns), width);
  const auto along_row = [&](Expr row_slot, Expr row) {
    out.unrolled(multiplier.column_slots() / width, [&](Expr run_slot) {
      const Expr first = place.first_column + multiplier.column(run_slot * width);
      out.within("run", first / width, runs, [&](Expr run) {
        const Lanes lanes(out, width);
        const Substitution point = place.batch + point_at(place.rows, row) +
                                   point_at(place.columns, run * width + lanes.slot());
        lanes.write(
            placed(work.finished(results(row_slot, run_slot * width + lanes.slot())), point));
      });
    });
  };
  out.unrolled(
      row_slots,
      [&](Expr slot) {
        out.within("row", place.first_row + multiplier.row(first_slot + slot), volume(place.rows),
                   [&](Expr row) { along_row(slot, row); });
      },
      "i");
}

int staging_bytes(const Tile& tile) {
  return tile.grid.extents[2] *
         std::max(staging_for(tile, false).bytes(), staging_for(tile, true).bytes());
}

void write_staged(Writer& out, const Work& work, const TilePlace& place, const Tile& tile,
                  Expr scratch, const std::function<Tuples()>& compute) {
  StagedRuns runs(out, work, place, tile);
  const int together = std::min(runs.count(), kRunsTogether);
  // If they are all there is, their operands arrive during the sum.
  const bool is_all = together == runs.count();
  if (!is_all) runs.stage(compute(), scratch);
  out.repeat(
      runs.count() / together,
      [&](Expr round) {
        std::vector<StagedRuns::Run> some;
        for (int n = 0; n < together; ++n) some.push_back(runs.fetch(round * together + n));
        if (is_all) runs.stage(compute(), scratch);
        for (const StagedRuns::Run& run : some) runs.write(run);
      },
      "round");
}

}  // namespace plait::schedule::gpu
