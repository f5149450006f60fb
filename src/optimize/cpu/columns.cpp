// A convolution with few output channels would leave most of each vector empty. So all the axes
// that only its weights depend on become one, and taps of the window join them as further columns:
// each pixel meets the weights of every such tap, and a short sum then takes each tap's product
// from the pixel that it falls on. The terms are the same, in another order.
//
// A depthwise convolution that makes a few channels of each has them joined too.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "ops/operand.hpp"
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

/// A read of a copy of the weights, in which `column` stands for all of `parts`.
Expr joined_weights(Expr weight, Exprs depth, const Exprs& parts, Expr column, const Label& label) {
  depth.push_back(column);
  const Expr element = substitute(weight, parts, unflatten(column, mapped(parts, extent_of)));
  return define_over(*column.context(), depth, element, label)(depth);
}

Expr with_columns_joined(const Product& p, const Slides& moved, const Label& label) {
  Context& context = *p.a.context();
  const Exprs taps = taps_of(moved);
  const Exprs depth = filtered(p.depth, [&](Expr axis) { return !contains(taps, axis); });
  Exprs parts = taps;
  append(parts, p.columns);
  const Shape extents = mapped(parts, extent_of);
  const Expr column = context.axis(product(extents));
  const Expr weight = joined_weights(p.b, depth, parts, column, label);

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
  const Tensor products =
      define_over(context, axes, sum_over(context, depth, tensor_of(p.a)(cell) * weight), label);
  return taps.empty() ? products(at) : sum_over(context, taps, products(at));
}

/// With its constant as `b`. The columns are all the axes that it depends on.
std::optional<Product> product_by_weights(const Draft& draft) {
  auto p = as_product(draft.body);
  if (!p || !is_plain_read(p->a) || !is_plain_read(p->b)) return std::nullopt;
  if (tensor_of(p->a).is_constant()) std::swap(p->a, p->b);
  if (!tensor_of(p->b).is_constant()) return std::nullopt;
  p->columns = filtered(draft.axes, [&](Expr axis) { return depends_on(p->b, axis); });
  p->rows = filtered(draft.axes, [&](Expr axis) { return !contains(p->columns, axis); });
  const bool has_columns = volume(p->columns).integer().value_or(0) > 0;
  return volume(p->depth).is_literal() && has_columns ? p : std::nullopt;
}

/// Whether its weights as they are would fill no vector.
bool is_narrow(const Product& p, const Draft& draft, const target::Cpu& cpu) {
  const auto is_short = [&](Expr axis) { return extent_of(axis).bits() < cpu.lanes(DType::F32); };
  if (depends_on_any(p.a, p.columns) || !std::ranges::all_of(p.columns, is_short)) return false;
  // Panels for a single axis have their own way to fill vectors, with several terms.
  const auto c = best_contraction(draft.body, draft.axes);
  return !c || c->b != p.b || p.columns.size() != 1;
}

/// Whether it is a depthwise convolution that makes a few channels of each. Its columns are then
/// the channel and the copy.
bool multiplies_channels(const Product& p, const target::Cpu& cpu) {
  const Exprs indices = indices_of(p.a);
  const auto is_channel = [&](Expr axis) { return contains(indices, axis); };
  const auto has_channel = [&](Expr index) { return depends_on(index, p.columns[0]); };
  const int lanes = cpu.lanes(DType::F32);
  return p.columns.size() == 2 && is_channel(p.columns[0]) &&
         std::ranges::count_if(indices, has_channel) == 1 && !depends_on(p.a, p.columns[1]) &&
         std::ranges::none_of(p.depth, is_channel) && 2 * extent_of(p.columns[1]).bits() <= lanes &&
         volume(p.columns).bits() >= lanes;
}

/// As a plain depthwise convolution, of an input whose channels are repeated.
Expr with_channels_repeated(const Product& p, const Label& label) {
  Context& context = *p.a.context();
  const Shape extents = mapped(p.columns, extent_of);
  const Expr channel = context.axis(product(extents));

  const Tensor input = tensor_of(p.a);
  const int dim = position_of(indices_of(p.a), p.columns[0]);
  const Tensor repeated =
      define_over(context, ops::replaced(input.axes(), dim, channel),
                  input(ops::replaced(input.axes(), dim, channel / extents[1])), label);
  const Expr weight = joined_weights(p.b, p.depth, p.columns, channel, label);

  Exprs axes = p.rows;
  axes.push_back(channel);
  const Expr term = repeated(ops::replaced(indices_of(p.a), dim, channel)) * weight;
  const Tensor sums = define_over(context, axes, sum_over(context, p.depth, term), label);
  axes.back() = flatten(p.columns, extents);
  return sums(axes);
}

}  // namespace

Graph join_columns(const Graph& graph, const target::Cpu& cpu) {
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || original.is_constant() || draft.body.dtype() != DType::F32)
      return Tensor();
    const auto p = product_by_weights(draft);
    if (p && multiplies_channels(*p, cpu))
      draft.body = with_channels_repeated(*p, {.origins = draft.label.origins});
    if (!p || !is_narrow(*p, draft, cpu)) return Tensor();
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
