#include "schedule/cpu/panel.hpp"

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// The same in every contraction, so that equal formats compare equal.
Expr stand_in(Context& context, size_t position, DType dtype) {
  return context.intern(
      {.op = Op::Operand, .type = dtype, .immediate = static_cast<int64_t>(position)});
}

}  // namespace

PanelFormat PanelFormat::of(const PackedContraction& c) {
  Context& context = *c.column.context();
  if (c.is_interleaved()) {
    const Expr weight = stand_in(context, 0, c.b.dtype());
    return {c.panel_width(), c.group, {weight}, {weight}};
  }
  if (c.is_dot()) {
    const auto signed_type = [](int bytes) { return bytes == 1 ? DType::I8 : DType::I16; };
    const Expr field = stand_in(context, 0, signed_type(size_of(c.b.dtype()) / c.group));
    return {c.panel_width(), c.group, {field}, {cast(signed_type(size_of(c.a.dtype())), field)}};
  }
  PanelFormat format{.width = c.panel_width(), .has_blocks = c.block != c.depth};
  Exprs reads{c.b};
  append(reads, c.parameters);
  for (Expr read : reads)
    format.stored.push_back(stand_in(context, format.stored.size(), read.dtype()));
  const Expr formula = substitute(c.weight, reads, format.stored);
  for (int member = 0; member < c.group; ++member)
    format.weights.push_back(substitute(formula, {{c.depth.back(), member}}));
  return format;
}

PanelFormat PanelFormat::decoded() const {
  const Expr weight = stand_in(*stored[0].context(), 0, weights[0].dtype());
  return {width, packing, {weight}, {weight}};
}

Expr PanelFormat::load(const Exprs& pointers, Expr block, Expr step, int update, int column,
                       int lanes) const {
  const Expr lane = stored[0].context()->lane(lanes * packing);
  Exprs loads{ir::load(pointers[0], step * step_elements() + column * packing + lane)};
  for (Expr pointer : std::span(pointers).subspan(1))
    loads.push_back(ir::load(pointer, (has_blocks ? block * width : Expr(0)) + column + lane));
  return substitute(weights[update], stored, loads);
}

}  // namespace plait::schedule
