#include "schedule/trainium/evaluator.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"

namespace plait::schedule::tile {

using namespace ir;
using namespace ir::tile;

namespace {

/// Every instruction converts its inputs to f32, so such a cast needs none of its own.
bool is_implied(Expr e) {
  if (e.op() != Op::Cast || e.arg(0).type().is_index() || e.type().is_bool()) return false;
  return e.dtype() == DType::F32 || (is_integer(e.dtype()) && !e.arg(0).type().is_float());
}

}  // namespace

void Evaluator::write(const Nest& nest, Tensor result) {
  Layout layout{.columns = cuts_for(mapping_.columns)};
  if (mapping_.rows.defined()) layout.rows = {mapping_.rows, writer_.machine().partitions};
  // Loops that a reduction goes along too lie inside, where they can use its result.
  Cuts outer;
  Cuts inner;
  for (Expr axis : nest.axes) {
    if (layout.find(axis) == nullptr)
      (contains(dependences_.reduced_axes(), axis) ? inner : outer).push_back({axis});
  }
  if (layout.rows) outer.push_back(*layout.rows);
  append(inner, layout.columns);

  // A transfer rounds to a narrower float as it goes.
  Expr value = nest.value;
  if (value.op() == Op::Cast && value.type().is_float() && value.arg(0).type() == DType::F32)
    value = value.arg(0);

  writer_.loops(outer, [&] {
    writer_.mark_rows();
    // Each row's statistics come first and in order, so that each loop finds what the last left.
    const auto is_outer = [&](Expr axis) {
      return std::ranges::find(outer, axis, &Cut::axis) != outer.end();
    };
    for (Expr e : dependences_.reductions()) {
      if (std::ranges::all_of(dependences_.axes_of(e), is_outer)) tile_of(e, layout);
    }
    writer_.loops(inner, [&] {
      Frame frame{layout, layout.rows ? writer_.span(*layout.rows).length : 1, 1};
      for (const Cut& cut : layout.columns) frame.width = frame.width * writer_.span(cut).length;
      const Tile tile = writer_.plain(wide_tile_of(value, frame), value.dtype());
      transfers_.store(result, nest.position, layout, tile);
    });
  });
}

/// An axis that a product sums over is cut alike everywhere, so that all loops share its tiles.
Cuts Evaluator::cuts_for(const Exprs& columns) const {
  const int64_t partitions = writer_.machine().partitions;
  if (columns.empty()) return {};
  if (columns.size() == 1) {
    const bool is_depth = contains(dependences_.depth_axes(), columns[0]);
    return {{columns[0], is_depth ? std::min(partitions, mapping_.width) : mapping_.width}};
  }
  const int64_t most = range_of(extent_of(columns[1])).high;
  const int64_t inner =
      most <= mapping_.width / 2 ? std::max<int64_t>(most, 2) : mapping_.width / 4;
  return {{columns[0], mapping_.width / inner}, {columns[1], inner}};
}

bool Evaluator::moves_along(Expr e, const Cuts& cuts) {
  return std::ranges::any_of(
      cuts, [&](const Cut& cut) { return contains(dependences_.axes_of(e), cut.axis); });
}

bool Evaluator::moves_down(Expr e, const Layout& layout) {
  return layout.rows && moves_along(e, {*layout.rows});
}

bool Evaluator::is_number(Expr e, const Layout& layout) {
  if (e.is_literal()) return true;
  if (e.node().reads || moves_down(e, layout) || moves_along(e, layout.columns)) return false;
  if (e.type().is_index()) return true;
  const bool is_simple = e.op() == Op::Cast ? e.dtype() != DType::F16 && e.dtype() != DType::BF16
                                            : e.type().is_bool() && e.op() != Op::Reduce;
  return is_simple && std::ranges::all_of(e.args(), [&](Expr arg) {
           return !arg.type().is_float() && is_number(arg, layout);
         });
}

Evaluator::Frame Evaluator::frame_of(Expr e, const Layout& layout) {
  Frame frame{layout, 1, 1};
  if (layout.rows) {
    frame.rows = moves_down(e, layout) ? writer_.span(*layout.rows).length
                                       : min(extent_of(layout.rows->axis), layout.rows->step);
  }
  for (const Cut& cut : layout.columns) frame.width = frame.width * writer_.span(cut).length;
  return frame;
}

Writer::Request Evaluator::request_for(Expr e, Layout layout) {
  if (!moves_along(e, layout.columns)) layout.columns.clear();
  Writer::Request request{e, layout, dependences_.axes_of(e)};
  for (const Cut& cut : layout.columns) add_unique(request.axes, cut.axis);
  request.shape = [this, e, layout] {
    const Frame frame = frame_of(e, layout);
    return std::pair(frame.rows, frame.width);
  };
  request.is_costly = e.op() == Op::Read || e.op() == Op::Reduce;
  if (dependences_.is_shared(e) || (is_implied(e) && dependences_.is_shared(e.arg(0))))
    request.shared_along = dependences_.reduced_axes();
  return request;
}

Tile Evaluator::tile_of(Expr e, const Layout& layout) {
  if (const auto total = accumulators_.find(e); total != accumulators_.end()) return total->second;
  Writer::Request request = request_for(e, layout);
  while (is_implied(e) && !is_number(e, layout)) {
    const Exprs shared_along = request.shared_along;
    request = request_for(e = e.arg(0), layout);
    append(request.shared_along, shared_along);
  }
  const bool is_source = e.op() == Op::Read || e.op() == Op::Reduce;
  const bool spreads = is_source && layout.rows && !moves_down(e, layout);
  if (e.op() == Op::Read && !spreads) return read(e, request);
  return writer_.obtain(request, [&] {
    const Frame frame = frame_of(e, request.layout);
    if (spreads) return spread(e, frame);
    return e.op() == Op::Reduce ? fold(e, frame) : compute(e, frame);
  });
}

Tile Evaluator::wide_tile_of(Expr e, const Frame& frame) {
  const bool is_wide = frame.layout.columns.empty() || moves_along(e, frame.layout.columns);
  if (is_wide && !is_number(e, frame.layout)) return tile_of(e, frame.layout);
  Tile tile = writer_.sbuf(e.dtype(), frame.rows, frame.width);
  fill(tile, e, frame);
  return tile;
}

void Evaluator::fill(const Tile& tile, Expr e, const Frame& frame) {
  if (is_number(e, frame.layout)) return writer_.fill(tile, number(e));
  Tile from = tile_of(e, frame.layout);
  if (!frame.layout.columns.empty() && !moves_along(e, frame.layout.columns))
    from.runs = {{0, frame.width}};
  writer_.copy(tile.base, from.first(frame.rows), frame.width);
}

Tile Evaluator::read(Expr e, const Writer::Request& request) {
  const Layout& layout = request.layout;
  if (const Expr row = row_of_look_up(e); row.defined()) {
    if (moves_along(row, layout.columns)) throw Unfit();
    return writer_.obtain(request,
                          [&] { return transfers_.gather(e, layout, tile_of(row, layout)); });
  }
  const Patch patch = Transfers::patch_of(e, layout, dependences_.reduced_axes());
  Writer::Request whole = request;
  std::erase_if(whole.axes, [&](Expr axis) { return contains(patch.taps, axis); });
  whole.shape = [&] { return std::pair(request.shape().first, transfers_.width_of(patch)); };
  return transfers_.tap_of(writer_.obtain(whole, [&] { return transfers_.load(e, layout, patch); }),
                           patch);
}

/// Computes one row, and copies it to every partition.
Tile Evaluator::spread(Expr e, const Frame& frame) {
  const Tile once = tile_of(e, {.columns = frame.layout.columns});
  const Tile row = writer_.plain(once, once.dtype());
  Tile tile = writer_.sbuf(row.dtype(), frame.rows, frame.width);
  const int64_t quadrant = writer_.machine().quadrant;
  writer_.in_parts(frame.rows, quadrant, [&](Expr begin, Expr length) {
    writer_.emit("nc_stream_shuffle",
                 {{"dst", slice(tile.base, begin, length, 0, frame.width)},
                  {"src", row.base},
                  {"shuffle_mask", first_everywhere(writer_.context(), quadrant)}},
                 writer_.typical(frame.width));
  });
  return tile;
}

}  // namespace plait::schedule::tile
