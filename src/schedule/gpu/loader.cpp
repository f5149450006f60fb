#include "schedule/gpu/loader.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"
#include "schedule/gpu/work.hpp"
#include "schedule/nest.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// `value` where the guard holds, and otherwise 0, with no load.
Expr or_zero(Expr value, Expr guard) {
  if (guard.is_true()) return value;
  const Expr zero = literal(value.type(), 0);
  const Expr guarded = with_guarded_loads(value, guard);
  const bool is_zero_already = guarded.op() == Op::Load && guarded.arg(3) == zero;
  return is_zero_already ? guarded : select(guard, guarded, zero);
}

}  // namespace

Panel panel_for(const Operand& operand, int side, const Tile& tile, const target::Gpu& gpu) {
  return fuse::panel_for(operand, side, tile.depth, tile.instruction, gpu);
}

Loader::Loader(Writer& out, const Operand& operand, const Panel& panel)
    : out_(out),
      operand_{panel.dtype == operand.value.dtype() ? operand.value : fuse::narrow(operand.value),
               operand.side, operand.depth},
      panel_(panel),
      runs_along_depth_(operand.runs_along_depth()) {
  const Exprs& axes = runs_along_depth_ ? operand.depth : operand.side;
  const int elements = panel.side * panel.depth;
  width_ = lanes_dividing(axes.empty() ? Expr(1) : extent_of(axes.back()),
                          target::kWidestAccess / size_of(panel.dtype));
  while (width_ > 1 && elements < width_ * out.threads()) width_ /= 2;
  passes_ = static_cast<int>(ceil_div(elements, width_ * out.threads()));

  if (!out.gpu().has_async_copies || runs_along_depth_ == panel.is_depth_major) return;
  const Lanes lanes(out, width_);
  const auto anywhere = [&] { return out.context().local("any", kIndex, 0) * width_; };
  const Expr sample = element(lanes, anywhere(), anywhere());
  is_async_ = sample.op() == Op::Load && lanes.start_of(sample).defined();
}

Loader::Loader(Writer& out, const Operand& operand, const Panel& panel, int buffers)
    : Loader(out, operand, panel) {
  if (!panel.pointer.defined())
    panel_.pointer = out.shared("tile", panel.dtype, buffers * panel.size());
  if (!is_async_) held_ = out.registers("next", panel.dtype, passes_ * width_);
}

bool Loader::can_be_async(Writer& out, const Operand& operand, const Panel& panel) {
  return Loader(out, operand, panel).is_async();
}

void Loader::for_runs(const Run& body) const {
  const int runs = (runs_along_depth_ ? panel_.depth : panel_.side) / width_;
  const int lines = runs_along_depth_ ? panel_.side : panel_.depth;
  out_.unrolled(
      passes_,
      [&](Expr pass) {
        const Expr run = pass * out_.threads() + out_.thread();
        const Expr line = run / runs;
        const Expr first = run % runs * width_;
        out_.when(run < runs * lines, [&] {
          body(Lanes(out_, width_), pass * width_, runs_along_depth_ ? line : first,
               runs_along_depth_ ? first : line);
        });
      },
      "pass");
}

Expr Loader::element(const Lanes& lanes, Expr side, Expr depth) const {
  const int along = runs_along_depth_ ? 1 : width_;
  const Expr last_run = *exact_quotient(volume(operand_.side), along) - 1;
  const Expr clamped = min(*exact_quotient(side, along), last_run) * along;
  const Substitution point =
      point_at(operand_.side, clamped + (runs_along_depth_ ? Expr(0) : lanes.slot())) +
      point_at(operand_.depth, depth + (runs_along_depth_ ? lanes.slot() : Expr(0)));
  return or_zero(substitute(operand_.value, point), depth < volume(operand_.depth));
}

Expr Loader::index(const Lanes& lanes, Expr buffer, Expr side, Expr depth) const {
  return runs_along_depth_ ? panel_.index(buffer, side, depth + lanes.slot())
                           : panel_.index(buffer, side + lanes.slot(), depth);
}

void Loader::start(Expr side_tile, Expr depth_tile, Expr buffer) const {
  for_runs([&](const Lanes& lanes, Expr held, Expr side, Expr depth) {
    const Expr value =
        element(lanes, side_tile * panel_.side + side, depth_tile * panel_.depth + depth);
    if (!is_async_) return lanes.write({{held_, held + lanes.slot(), value}});
    const Expr place = index(lanes, buffer, side, depth);
    const Expr from = value.op() == Op::Load ? lanes.start_of(value) : Expr();
    if (!from.defined()) return lanes.write({{panel_.pointer, place, value}});
    lanes.copy(lanes.start_of(panel_.pointer, place), from, value.arg(2), true);
  });
}

void Loader::finish(Expr buffer) const {
  if (is_async_) return;
  for_runs([&](const Lanes& lanes, Expr held, Expr side, Expr depth) {
    lanes.write(
        {{panel_.pointer, index(lanes, buffer, side, depth), load(held_, held + lanes.slot())}});
  });
}

}  // namespace plait::schedule::gpu
