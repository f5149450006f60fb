#include "schedule/trainium/transfers.hpp"

#include <algorithm>
#include <ranges>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"
#include "schedule/trainium/nests.hpp"

namespace plait::schedule::tile {

using namespace ir;
using namespace ir::tile;

namespace {

/// The elements of a patch in each partition. Beyond this, each tap is a transfer of its own.
constexpr int64_t kLargestPatch = 12 << 10;
/// Up to this step, loading the elements in between is quicker than skipping them.
constexpr int64_t kLongestStep = 4;

// A transfer is made of contiguous runs, and a short one takes as long as one of kShortestRun.
constexpr double kStartCycles = 200;
constexpr double kShortestRun = 256;
constexpr double kBytesPerCycle = 128;
constexpr double kBytesPerCycleAndPartition = 4;

Expr stride_of(Expr index, Expr axis) {
  const auto line = linear_in(index, axis);
  if (!line) throw Unfit();
  return line->stride;
}

/// The track of a subscript that is `step * axis` plus multiples of taps, if there is one.
Patch::Track track_of(Expr read, const Cut& cut, const Layout& layout, const Exprs& reduced) {
  const Exprs subscripts =
      filtered(indices_of(read), [&](Expr index) { return depends_on(index, cut.axis); });
  const auto line = subscripts.size() == 1 ? linear_in(subscripts[0], cut.axis) : std::nullopt;
  const int64_t step = line ? line->stride.integer().value_or(0) : 0;
  if (step < 1 || step > kLongestStep) return {cut};
  Patch::Track track{cut, step};
  for (Expr tap : axes_in(line->offset)) {
    if (layout.find(tap) != nullptr) return {cut};
    const int64_t gap = stride_of(line->offset, tap).integer().value_or(0);
    if (!contains(reduced, tap) || gap < 1 || !extent_of(tap).is_literal()) continue;
    track.shift = track.shift + gap * tap;
    track.reach += gap * (extent_of(tap).bits() - 1);
  }
  return track;
}

/// `index`, as multiples of the tracks' coordinates and a rest.
struct Parts {
  Exprs factors;
  Expr rest;
};
std::optional<Parts> along_tracks(Expr index, const Patch& patch) {
  Parts parts{.rest = index};
  for (const Patch::Track& track : patch.tracks) {
    const auto factor = exact_quotient(stride_of(index, track.cut.axis), track.step);
    if (!factor) return std::nullopt;
    parts.factors.push_back(*factor);
    parts.rest = parts.rest - *factor * track.coordinate();
  }
  if (depends_on_any(parts.rest, patch.taps)) return std::nullopt;
  return parts;
}

/// What must not be negative for a guard to hold.
Exprs margins_of(Expr guard) {
  Exprs margins;
  for (Expr condition : conjuncts(guard)) {
    margins.push_back(margin_of(condition));
    if (condition.op() == Op::Eq) margins.push_back(-margins.back());
  }
  return margins;
}

Expr length_of(const Patch::Track& track, Expr columns) {
  return track.step * (columns - 1) + track.reach + 1;
}

bool is_just_the_tile(const Patch& patch) {
  return std::ranges::all_of(
      patch.tracks, [](const Patch::Track& track) { return track.coordinate() == track.cut.axis; });
}

}  // namespace

Expr Transfers::Box::width() const {
  return product(mapped(columns, [](const Span& span) { return span.length; }));
}

std::vector<Span> Transfers::Box::spans() const {
  std::vector<Span> all = columns;
  if (rows) all.push_back(*rows);
  return all;
}

Transfers::Box Transfers::box_of(const Layout& layout) const {
  Box box{.columns = mapped(layout.columns, [&](const Cut& cut) { return writer_.span(cut); })};
  if (layout.rows) box.rows = writer_.span(*layout.rows);
  return box;
}

Patch Transfers::patch_of(Expr read, const Layout& layout, const Exprs& reduced) {
  Patch patch;
  int64_t elements = 1;
  for (const Cut& cut : layout.columns) {
    const Patch::Track& track = patch.tracks.emplace_back(track_of(read, cut, layout, reduced));
    append(patch.taps, axes_in(track.shift));
    const int64_t most = std::min(cut.step, range_of(extent_of(cut.axis)).high);
    elements *= std::min(length_of(track, most).bits(), kLargestPatch + 1);
  }
  Exprs indices = margins_of(guard_of(read));
  indices.push_back(position_read(read));
  const auto follows = [&](Expr index) { return along_tracks(index, patch).has_value(); };
  if (elements <= kLargestPatch && std::ranges::all_of(indices, follows)) return patch;
  return {mapped(layout.columns, [](const Cut& cut) { return Patch::Track{cut}; })};
}

Expr Transfers::width_of(const Patch& patch) const {
  return product(mapped(patch.tracks, [&](const Patch::Track& track) {
    return length_of(track, writer_.span(track.cut).length);
  }));
}

Tile Transfers::tap_of(Tile loaded, const Patch& patch) const {
  if (is_just_the_tile(patch)) return loaded;
  Expr stride = 1;
  for (const Patch::Track& track : std::views::reverse(patch.tracks)) {
    const Expr count = writer_.span(track.cut).length;
    loaded.runs.insert(loaded.runs.begin(), {stride * track.step, count});
    loaded.offset = loaded.offset + stride * writer_.at(track.shift, {});
    stride = stride * length_of(track, count);
  }
  return loaded;
}

std::vector<Run> Transfers::runs_of(Expr position, const Box& box) const {
  const auto run = [&](const Span& span) {
    return Run{stride_of(position, span.axis), span.length};
  };
  std::vector<Run> runs{box.rows ? run(*box.rows) : Run{1, 1}};
  append(runs, box.columns.empty() ? std::vector<Run>{{1, 1}} : mapped(box.columns, run));
  return runs;
}

double Transfers::cycles_for(const std::vector<Run>& runs, DType dtype) const {
  double elements = 1;
  for (const Run& run : runs) elements *= std::max(writer_.typical(run.count), 1.0);
  const double contiguous =
      runs.back().stride == Expr(1) ? std::max(writer_.typical(runs.back().count), 1.0) : 1;
  const double bytes = elements / contiguous * std::max(contiguous * size_of(dtype), kShortestRun);
  const double partitions = std::max(writer_.typical(runs[0].count), 1.0);
  return kStartCycles + bytes / std::min(kBytesPerCycle, partitions * kBytesPerCycleAndPartition);
}

Expr Transfers::as_matrix(Tensor tensor, Expr rows, Expr columns) {
  const Expr pointer = hbm_.pointer_of(tensor);
  if (hbm_.has_its_shape(tensor) && mapped(tensor.shape(), simplify) == Shape{rows, columns})
    return pointer;
  return writer_.view(matrix(pointer, rows, columns));
}

/// The box as a block of the tensor seen as a matrix, if it is one. That reads better than a
/// pattern.
Expr Transfers::as_slice(Tensor tensor, Expr position, const Box& box) {
  const Expr count = product(tensor.shape());
  const Expr pitch = box.rows ? stride_of(position, box.rows->axis) : count;
  const auto height = exact_quotient(count, pitch);
  if (box.columns.size() > 1 || !height || range_of(pitch).low < 0) return {};
  const Expr row = box.rows ? position / pitch : 0;
  const Expr column = box.rows ? position % pitch : position;
  const auto moves = [](Expr index, const Span& span, int by) {
    const auto line = linear_in(index, span.axis);
    return line && line->stride == Expr(by);
  };
  if (box.rows && !(moves(row, *box.rows, 1) && moves(column, *box.rows, 0))) return {};
  if (!box.columns.empty() && !(moves(row, box.columns[0], 0) && moves(column, box.columns[0], 1)))
    return {};
  return slice(as_matrix(tensor, *height, pitch), writer_.at(row, box.spans()), box.height(),
               writer_.at(column, box.spans()), box.width());
}

Transfers::Remote Transfers::remote(Tensor tensor, Expr position, const Box& box) {
  const std::vector<Run> runs = runs_of(position, box);
  Expr view = as_slice(tensor, position, box);
  if (!view.defined())
    view = pattern(hbm_.pointer_of(tensor), runs, writer_.at(position, box.spans()));
  return {view, cycles_for(runs, tensor.dtype())};
}

/// Whether memory runs along the partitions, so that it pays to transpose on chip.
bool Transfers::lies_across(Tensor tensor, Expr position, const Box& box) const {
  if (!box.rows || box.columns.size() != 1 || !is_float(tensor.dtype()) ||
      !writer_.machine().transposes_exactly)
    return false;
  const Expr along_columns = stride_of(position, box.columns[0].axis);
  return stride_of(position, box.rows->axis) == Expr(1) && along_columns != Expr(1);
}

Tile Transfers::load(Expr read, const Layout& layout, const Patch& patch) {
  const Tensor tensor = tensor_of(read);
  const Expr position = position_read(read);
  const Box box = box_of(layout);
  const auto fetch = [&](const Tile& tile, const Box& part) {
    const Remote from = remote(tensor, position, part);
    writer_.emit("dma_copy", {{"dst", tile.base}, {"src", from.view}}, from.cycles);
  };
  Tile tile = writer_.sbuf(tensor.dtype(), box.height(), width_of(patch));
  if (!guard_of(read).is_true() || !is_just_the_tile(patch)) {
    load_clipped(read, box, patch, tile);
  } else if (lies_across(tensor, position, box)) {
    const Span& columns = box.columns[0];
    writer_.in_parts(tile.width, writer_.machine().partitions, [&](Expr begin, Expr length) {
      const Tile part = writer_.sbuf(tensor.dtype(), length, tile.rows);
      fetch(part, {Span{columns.axis, columns.begin + begin, length}, {*box.rows}});
      const Tile turned = writer_.transposed(part.base, length, tile.rows);
      writer_.copy(length == tile.width ? tile.base : slice(tile.base, 0, tile.rows, begin, length),
                   turned.base, length);
    });
  } else {
    fetch(tile, box);
  }
  return tile;
}

/// Each guard cuts a track short, and what is cut off keeps the fill.
void Transfers::load_clipped(Expr read, const Box& box, const Patch& patch, const Tile& tile) {
  const size_t count = patch.tracks.size();
  Exprs first;
  Exprs lengths;
  for (size_t n = 0; n < count; ++n) {
    first.push_back(patch.tracks[n].step * box.columns[n].begin);
    lengths.push_back(length_of(patch.tracks[n], box.columns[n].length));
  }
  Exprs low(count, 0);
  Exprs high = lengths;
  Expr exists = boolean(true);
  for (Expr margin : margins_of(guard_of(read))) {
    const auto [factors, rest] = *along_tracks(margin, patch);
    const Exprs moving = filtered(factors, [](Expr factor) { return factor != Expr(0); });
    if ((box.rows && depends_on(rest, box.rows->axis)) || moving.size() > 1) throw Unfit();
    const Expr spare = writer_.at(rest, {});
    if (moving.empty()) {
      exists = exists & (spare >= 0);
      continue;
    }
    if (!moving[0].is_literal()) throw Unfit();
    const int n = position_of(factors, moving[0]);
    if (moving[0].bits() > 0) {
      low[n] = max(low[n], ceil_div(-spare, moving[0]) - first[n]);
    } else {
      high[n] = min(high[n], spare / -moving[0] + 1 - first[n]);
    }
  }

  const auto [strides, rest] = *along_tracks(position_read(read), patch);
  std::vector<Run> from{box.rows ? Run{stride_of(rest, box.rows->axis), tile.rows} : Run{1, 1}};
  Expr offset = writer_.at(rest, box.spans());
  Tile to = tile;
  Expr is_complete = exists;
  for (size_t n = 0; n < count; ++n) {
    const Expr begin = writer_.let("low", low[n]);
    const Expr end = writer_.let("high", high[n]);
    is_complete = is_complete & eq(end - begin, lengths[n]);
    exists = exists & (begin < end);
    from.push_back({strides[n], end - begin});
    offset = offset + strides[n] * (first[n] + begin);
    to.runs.push_back({product(std::span(lengths).subspan(n + 1)), end - begin});
    to.offset = to.offset + to.runs.back().stride * begin;
  }
  if (count == 0) from.push_back({1, 1});
  if (guard_of(read).is_true()) is_complete = exists = boolean(true);
  writer_.when(!is_complete, [&] { writer_.fill(tile, fill_of(read)); });
  writer_.when(exists, [&] {
    const Expr source = pattern(hbm_.pointer_of(tensor_of(read)), from, offset);
    writer_.emit("dma_copy", {{"dst", to.first(to.rows)}, {"src", source}},
                 cycles_for(from, read.dtype()));
  });
}

Tile Transfers::gather(Expr read, const Layout& layout, const Tile& rows) {
  const Tensor table = tensor_of(read);
  const auto line = linear_in(position_read(read), cast(kIndex, row_of_look_up(read)));
  if (!line || (layout.rows && depends_on(line->offset, layout.rows->axis))) throw Unfit();
  const Box box = box_of(layout);
  std::vector<Run> runs = runs_of(line->offset, box);
  runs[0].stride = line->stride;
  const Expr source = gathered(
      as_matrix(table, *exact_quotient(product(table.shape()), line->stride), line->stride), runs,
      writer_.at(line->offset, box.spans()), rows.first(box.height()));
  Tile tile = writer_.sbuf(table.dtype(), box.height(), box.width());
  writer_.emit("dma_copy", {{"dst", tile.base}, {"src", source}}, cycles_for(runs, table.dtype()));
  return tile;
}

void Transfers::store(Tensor tensor, Expr position, const Layout& layout, const Tile& tile) {
  const Box box = box_of(layout);
  const auto send = [&](Expr from, const Box& part) {
    const Remote to = remote(tensor, position, part);
    writer_.emit("dma_copy", {{"dst", to.view}, {"src", from}}, to.cycles);
  };
  if (!lies_across(tensor, position, box)) return send(tile.first(box.height()), box);
  const Span& columns = box.columns[0];
  writer_.in_parts(tile.width, writer_.machine().partitions, [&](Expr begin, Expr length) {
    const Expr part = slice(tile.base, 0, box.height(), begin, length);
    const Tile turned = writer_.plain(writer_.transposed(part, box.height(), length), tile.dtype());
    send(turned.base, {Span{columns.axis, columns.begin + begin, length}, {*box.rows}});
  });
}

}  // namespace plait::schedule::tile
