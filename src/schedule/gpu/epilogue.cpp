#include "schedule/gpu/epilogue.hpp"

#include "ir/algebra.hpp"

namespace plait::schedule::gpu {

using namespace ir;

TilePlace place_tile(Writer& out, const Exprs& batch, const Exprs& rows, int tile_rows,
                     const Exprs& columns, int tile_columns) {
  const Shape grid{volume(batch), ceil_div(volume(rows), tile_rows),
                   ceil_div(volume(columns), tile_columns)};
  const Exprs at = unflatten(out.group(), grid);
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

}  // namespace plait::schedule::gpu
