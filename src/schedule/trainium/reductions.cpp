// A reduction runs in one of three directions: down the partitions, as a matrix product; along the
// free dimension, if its result is a column; or else through loops, a whole tile at a time.
#include <algorithm>
#include <utility>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"
#include "schedule/trainium/evaluator.hpp"

namespace plait::schedule::tile {

using namespace ir;
using namespace ir::tile;

namespace {

/// The tensor engine's cycles for each column of f32, where 16-bit types take one.
constexpr double kF32Cycles = 4;
/// A sum starts afresh after this many steps, so that their roundings stay within 1e-5 of it.
constexpr int64_t kLongestSum = 128;

/// Loops with one value at a time, over the axes that the layout does not have.
Cuts loops_over(const Exprs& axes, const Layout& layout = {}) {
  Cuts cuts;
  for (Expr axis : axes) {
    if (layout.find(axis) == nullptr) cuts.push_back({axis});
  }
  return cuts;
}

/// Whether an axis moves a window, or decides whether a read happens.
bool is_tap(Expr axis, Expr term, const Cuts& columns) {
  const Exprs moving = mapped(columns, [](const Cut& cut) { return cut.axis; });
  return std::ranges::any_of(reads_in(term), [&](Expr read) {
    return depends_on(guard_of(read), axis) || std::ranges::any_of(indices_of(read), [&](Expr at) {
             return depends_on(at, axis) && depends_on_any(at, moving);
           });
  });
}

/// The last one or two axes that can lie along the free dimension.
Exprs columns_among(const Reduction& fold, int64_t width) {
  const Exprs reads = reads_in(fold.values[0]);
  Exprs axes = filtered(fold.axes, [&](Expr axis) {
    return std::ranges::none_of(reads, [&](Expr read) {
      const Expr row = row_of_look_up(read);
      return row.defined() && depends_on(row, axis);
    });
  });
  const bool takes_two =
      axes.size() > 1 && range_of(extent_of(axes.back())).high <= width / 2 &&
      std::ranges::all_of(reads, [](Expr read) { return guard_of(read).is_true(); });
  if (!axes.empty()) axes.erase(axes.begin(), axes.end() - (takes_two ? 2 : 1));
  return axes;
}

DType narrowest_type_of(Expr e) {
  return e.op() == Op::Cast && e.arg(0).type().is_float() ? e.arg(0).dtype() : e.dtype();
}

}  // namespace

Tile Evaluator::fold(Expr e, const Frame& frame) {
  const Reduction reduction = reduction_of(e);
  const auto is_in_use = [&](Expr axis) { return frame.layout.find(axis) != nullptr; };
  if (std::ranges::any_of(reduction.axes, is_in_use)) throw Unfit();
  if (!reduction.simple_op()) return fold_tuples(reduction, dependences_.axes_of(e), frame);
  if (is_product(e)) {
    if (const auto result = multiply(reduction, frame)) return *result;
  }
  const Exprs columns =
      frame.layout.columns.empty() ? columns_among(reduction, mapping_.width) : Exprs();
  return columns.empty() ? fold_tiles(reduction, frame) : fold_rows(reduction, columns, frame);
}

/// The longest axis that both operands share goes down the partitions. Any others, such as the taps
/// of a convolution, are further products into the same PSUM tile.
std::optional<Tile> Evaluator::multiply(const Reduction& sum, const Frame& frame) {
  const auto& [rows, columns] = frame.layout;
  const Expr term = sum.values[0];
  const bool is_swapped = moves_along(term.arg(0), columns);
  Expr stationary = term.arg(is_swapped ? 1 : 0);
  Expr moving = term.arg(is_swapped ? 0 : 1);
  if (columns.empty() || moves_along(stationary, columns) || moves_down(moving, frame.layout))
    return std::nullopt;
  const Exprs choices = filtered(sum.axes, [&](Expr axis) {
    return moves_along(stationary, {{axis}}) && moves_along(moving, {{axis}}) &&
           !is_tap(axis, term, columns);
  });
  if (choices.empty()) return std::nullopt;
  const Cut depth{
      std::ranges::max(choices, {}, [&](Expr axis) { return writer_.typical(extent_of(axis)); }),
      writer_.machine().partitions};

  const DType dtype = narrowest_type_of(stationary) == narrowest_type_of(moving)
                          ? narrowest_type_of(moving)
                          : DType::F32;
  if (dtype != DType::F32) {
    stationary = stationary.arg(0);
    moving = moving.arg(0);
  }
  Cuts cuts{depth};
  append(cuts, loops_over(sum.axes, {depth}));
  Tile result = writer_.psum(DType::F32, frame.rows, frame.width);
  writer_.loops(cuts, [&] {
    const Tile left = matrix_operand(stationary, {depth, rows ? Cuts{*rows} : Cuts()}, dtype);
    const Tile right = moving.op() == Op::Read && moving.dtype() == dtype
                           ? tile_of(moving, {depth, columns})
                           : matrix_operand(moving, {depth, columns}, dtype);
    writer_.emit(
        "nc_matmul",
        {{"dst", result.base}, {"stationary", left.base}, {"moving", right.first(right.rows)}},
        std::max(writer_.typical(frame.width), writer_.typical(frame.rows)) *
            (dtype == DType::F32 ? kF32Cycles : 1));
  });
  return result;
}

/// A plain tile with the depth down its partitions. A value that depends on the statistics of its
/// rows is computed as they were, and then transposed.
Tile Evaluator::matrix_operand(Expr e, const Layout& layout, DType dtype) {
  Writer::Request request = request_for(e, layout);
  request.value = call(writer_.context(), dtype, "operand", {e});
  request.is_costly = true;
  request.shared_along = {};
  const bool turns = layout.columns.size() == 1 && layout.columns[0].axis == mapping_.rows &&
                     !find_all(e, Op::Reduce).empty();
  return writer_.obtain(request, [&] {
    if (!turns) return writer_.plain(tile_of(e, layout), dtype);
    const Tile tile = writer_.plain(tile_of(e, {layout.columns[0], {*layout.rows}}), dtype);
    return writer_.plain(writer_.transposed(tile.base, tile.rows, tile.width), dtype);
  });
}

Tile Evaluator::fold_rows(const Reduction& fold, const Exprs& columns, const Frame& frame) {
  const Layout layout{frame.layout.rows, cuts_for(columns)};
  Cuts cuts = loops_over(fold.axes, layout);
  append(cuts, layout.columns);
  const auto one_block = [&] {
    return fold_block(fold.values[0], *fold.simple_op(),
                      {layout, frame.rows, frame_of(fold.values[0], layout).width});
  };
  if (std::ranges::all_of(cuts, &Cut::is_whole)) return one_block();
  Tile total = writer_.sbuf(fold.values[0].dtype(), frame.rows, 1);
  accumulate(total, *fold.simple_op(), cuts, [&] { return one_block().base; });
  return total;
}

Tile Evaluator::fold_block(Expr value, Op operation, const Frame& frame) {
  RowSums outer = std::exchange(row_sums_, {operation == Op::Add ? value : Expr(), frame.layout});
  Tile data = wide_tile_of(value, frame);
  if (const auto sums = std::exchange(row_sums_, std::move(outer)).sums) return *sums;
  if (!data.runs.empty()) data = writer_.plain(data, data.dtype());
  Tile result = writer_.sbuf(value.dtype(), frame.rows, 1);
  writer_.emit("tensor_reduce",
               {{"dst", result.base},
                {"op", op(writer_.context(), name_of(operation))},
                {"data", data.first(frame.rows)},
                {"axis", 1}},
               writer_.typical(frame.width));
  return result;
}

void Evaluator::accumulate(const Tile& total, Op operation, const Cuts& cuts,
                           const std::function<Expr()>& part) {
  const auto fold_in = [&](const Tile& into, Expr operand, Expr is_first) {
    writer_.when(
        is_first, [&] { writer_.copy(into.base, operand, into.width); },
        [&] { combine(into, into.base, operand, operation); });
  };
  const Expr steps = product(mapped(cuts, [](const Cut& cut) { return cut.blocks(); }));
  if (operation != Op::Add || proves(steps <= kLongestSum))
    return writer_.loops(cuts, [&] { fold_in(total, part(), writer_.is_first(cuts)); });

  const Tile subtotal = writer_.sbuf(total.dtype(), total.rows, total.width);
  writer_.loops(cuts, [&] {
    const Expr operand = part();
    const Expr step = writer_.let("step", writer_.step_of(cuts));
    fold_in(subtotal, operand, eq(step % kLongestSum, 0));
    writer_.when(eq((step + 1) % kLongestSum, 0) | eq(step + 1, steps),
                 [&] { fold_in(total, subtotal.base, step < kLongestSum); });
  });
}

Tile Evaluator::fold_tiles(const Reduction& fold, const Frame& frame) {
  Tile total = writer_.sbuf(fold.values[0].dtype(), frame.rows, frame.width);
  accumulate(total, *fold.simple_op(), loops_over(fold.axes),
             [&] { return wide_tile_of(fold.values[0], frame).first(frame.rows); });
  return total;
}

Tile Evaluator::fold_tuples(const Reduction& fold, const Exprs& axes, const Frame& frame) {
  Exprs all_axes = axes;
  append(all_axes, fold.axes);
  Exprs totals;
  for (Expr identity : fold.identity) {
    const Tile total = writer_.sbuf(identity.dtype(), frame.rows, frame.width);
    fill(total, identity, frame);
    totals.push_back(dependences_.stand_in(identity.type(), all_axes));
    accumulators_[totals.back()] = total;
  }
  writer_.loops(loops_over(fold.axes), [&] {
    const std::vector<Tile> next =
        mapped(fold.combine(totals, fold.values), [&](Expr e) { return wide_tile_of(e, frame); });
    for (size_t n = 0; n < totals.size(); ++n)
      writer_.copy(accumulators_.at(totals[n]).base, next[n].first(frame.rows), frame.width);
  });
  return accumulators_.at(totals[fold.result]);
}

}  // namespace plait::schedule::tile
