// A convolution with few output channels would leave most of each vector empty. So all the axes
// that only its weights depend on become one, and taps of the window join them as further columns:
// each pixel meets the weights of every such tap, and a short sum then takes each tap's product
// from the pixel that it falls on. The terms are the same, in another order.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/cpu/slides.hpp"
#include "optimize/layout.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// With fewer, the second sum would cost as much as the first.
constexpr int64_t kFewestChannels = 16;

using Slides = std::vector<Slide>;

Exprs taps_of(const Slides& slides) { return mapped(slides, std::mem_fn(&Slide::tap)); }

Expr pixels_of(const Slide& slide) {
  return extent_of(slide.axis) + (extent_of(slide.tap) - 1) * slide.dilation;
}

/// For each result, if the taps of these slides are columns.
double cycles_with(const Product& p, const Slides& moved, const target::Cpu& cpu) {
  const int64_t taps = volume(taps_of(moved)).bits();
  const int64_t columns = volume(p.columns).bits() * taps;
  const auto vectors = double(ceil_div(columns, cpu.lanes(DType::F32)));
  // Each term's broadcast is a load, which a tile one vector across has nothing to share with.
  double cycles = double(volume(p.depth).bits()) / double(taps) *
                  std::max(vectors / cpu.fma_ports, 1.5 * cpu.cycles.load);
  for (const Slide& slide : moved)
    cycles *= double(hinted(pixels_of(slide))) / double(hinted(max(extent_of(slide.axis), 1)));
  return cycles + double(columns) * cpu.cycles.gathered_element;
}

/// The last few of the slides.
Slides cheapest_to_move(const Product& p, const Slides& slides, const target::Cpu& cpu) {
  std::vector<Slides> choices;
  for (ptrdiff_t count = 0; count <= std::ssize(slides); ++count)
    choices.emplace_back(slides.end() - count, slides.end());
  return std::ranges::min(choices, {},
                          [&](const Slides& moved) { return cycles_with(p, moved, cpu); });
}

Expr with_columns_joined(const Product& p, const Slides& moved, const Label& label) {
  Context& context = *p.a.context();
  const Exprs taps = taps_of(moved);
  const Exprs depth = filtered(p.depth, [&](Expr axis) { return !contains(taps, axis); });
  Exprs parts = taps;
  append(parts, p.columns);
  const Shape extents = mapped(parts, extent_of);
  const Expr column = context.axis(product(extents));

  Exprs weight_axes = depth;
  weight_axes.push_back(column);
  const Tensor weights =
      define_over(context, weight_axes, substitute(p.b, parts, unflatten(column, extents)), label);

  Exprs axes = p.rows;
  Exprs at = p.rows;
  Exprs cell = indices_of(p.a);
  for (const Slide& slide : moved) {
    const int dim = position_of(p.rows, slide.axis);
    axes[dim] = cell[position_of(cell, slide.subscript())] = context.axis(pixels_of(slide));
    at[dim] = slide.subscript();
  }
  axes.push_back(column);
  at.push_back(flatten(parts, extents));
  const Tensor products = define_over(
      context, axes, sum_over(context, depth, tensor_of(p.a)(cell) * weights(weight_axes)), label);
  return taps.empty() ? products(at) : sum_over(context, taps, products(at));
}

/// With its constant as `b`, if it is a product whose weights as they are would fill no vector.
std::optional<Product> narrow_product(const Draft& draft, const target::Cpu& cpu) {
  auto p = as_product(draft.body);
  if (!p || !is_plain_read(p->a) || !is_plain_read(p->b)) return std::nullopt;
  if (tensor_of(p->a).is_constant()) std::swap(p->a, p->b);
  if (!tensor_of(p->b).is_constant()) return std::nullopt;
  p->columns = filtered(draft.axes, [&](Expr axis) { return depends_on(p->b, axis); });
  p->rows = filtered(draft.axes, [&](Expr axis) { return !contains(p->columns, axis); });
  const auto is_short = [&](Expr axis) {
    const int64_t extent = extent_of(axis).integer().value_or(0);
    return extent > 0 && extent < cpu.lanes(DType::F32);
  };
  if (depends_on_any(p->a, p->columns) || !std::ranges::all_of(p->columns, is_short) ||
      !volume(p->depth).is_literal())
    return std::nullopt;
  // Panels for a single axis have their own way to fill vectors, with several terms.
  const auto c = best_contraction(draft.body, draft.axes);
  return c && c->b == p->b && p->columns.size() == 1 ? std::nullopt : p;
}

}  // namespace

Graph join_columns(const Graph& graph, const target::Cpu& cpu) {
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || original.is_constant() || draft.body.dtype() != DType::F32)
      return Tensor();
    const auto p = narrow_product(draft, cpu);
    if (!p) return Tensor();
    const Slides slides = slides_of(*p);
    if (volume(p->depth).bits() < kFewestChannels * volume(taps_of(slides)).bits()) return Tensor();
    const Slides moved = cheapest_to_move(*p, slides, cpu);
    if (2 * (volume(p->columns) * volume(taps_of(moved))).bits() > cpu.lanes(DType::F32) &&
        p->columns.size() + moved.size() > 1)
      draft.body = with_columns_joined(*p, moved, {.origins = draft.label.origins});
    return Tensor();
  });
}

}  // namespace plait::optimize
