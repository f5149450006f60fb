#include "schedule/cpu/panel.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// The same in every contraction, so that equal formats compare equal.
Expr stand_in(Context& context, size_t position, DType dtype) {
  return context.intern(
      {.op = Op::Operand, .type = dtype, .immediate = static_cast<int64_t>(position)});
}

}  // namespace

PanelFormat PanelFormat::of(const PackedContraction& c, const target::Cpu& cpu) {
  Context& context = *c.column.context();
  const target::ProductInstruction& product = target::product_named(cpu, c.instruction);
  const bool is_single = c.layout == Packing::Layout::Single || c.layout == Packing::Layout::Paired;
  const int vectors = c.width * product.lanes / cpu.lanes(product.sum);
  ensure(product.a == c.a.dtype() && product.terms == (is_single ? 1 : c.group) &&
             product.terms_per_lane() == c.terms_per_lane() && vectors <= product.most_vectors &&
             vectors * cpu.lanes(product.sum) == c.width * product.lanes,
         "{} on {} does not take panels of {} columns in groups of {}", product.name, cpu.name,
         c.width, c.group);
  if (!is_single) {
    const Expr field = stand_in(context, 0, c.field);
    return {&product, c.width, {field}, {cast(product.b, field)}};
  }
  PanelFormat format{.product = &product, .width = c.width, .has_blocks = c.blocks > 0};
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
  return {product, width, {weight}, {weight}};
}

Expr PanelFormat::load(const Exprs& pointers, Expr block, Expr step, int update, int column,
                       int lanes) const {
  const Expr lane = stored[0].context()->lane(lanes * product->terms);
  Exprs loads{ir::load(pointers[0], step * step_elements() + column * product->terms + lane)};
  for (Expr pointer : std::span(pointers).subspan(1))
    loads.push_back(ir::load(pointer, (has_blocks ? block * width : Expr(0)) + column + lane));
  return substitute(weights[update], stored, loads);
}

}  // namespace plait::schedule
