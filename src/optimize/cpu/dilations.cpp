// Much of a widely dilated window falls on padding. Each tap becomes a product of its own, over
// just the results for which it falls inside the image, and a map adds those up. No weight is
// stored twice. The weights must be finite, or their products with the padding would be NaN.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "ops/finite.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/cpu/slides.hpp"
#include "optimize/layout.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Each tap is a stage to compile.
constexpr int64_t kMostTaps = 9;
/// Storing a tap's sum and adding it to the others takes about as long as this many terms.
constexpr double kTermsForASum = 12;

/// A tap of the window, and the results that it reaches the image from.
struct Tap {
  Exprs rows;   ///< New axes, one for each slide.
  Exprs first;  ///< The result at which each begins.
  Expr term;    ///< Over those axes. Undefined if it reaches the image from none.
};

/// Nothing unless the only cells that `c.a` pads are those beyond the ends of its slides.
std::optional<Tap> tap_at(const Contraction& c, const std::vector<Slide>& slides,
                          const Exprs& place) {
  const Expr element = expand_read(c.a);
  if (element.op() != Op::Read || fill_of(element) != literal(DType::F32, 0)) return std::nullopt;
  const Exprs indices = indices_of(element);
  Context& context = *c.column.context();
  Tap tap;
  Substitution inside;
  Substitution anywhere_inside;
  for (size_t i = 0; i < slides.size(); ++i) {
    const Slide& slide = slides[i];
    const auto index =
        std::ranges::find_if(indices, [&](Expr e) { return is_uniform(e - slide.subscript()); });
    if (index == indices.end()) return std::nullopt;
    const Expr shift = substitute(*index - slide.axis, {{slide.tap, place[i]}});
    const Expr length = tensor_of(element).shape()[index - indices.begin()];
    const Expr first = max(0 - shift, 0);
    const Expr end = min(extent_of(slide.axis), length - shift);
    tap.first.push_back(first);
    tap.rows.push_back(context.axis(max(end - first, 0)));
    inside[slide.axis] = first + tap.rows.back();
    anywhere_inside[slide.axis] = context.axis(length) - shift;
    inside[slide.tap] = anywhere_inside[slide.tap] = place[i];
  }
  if (!proves(substitute(guard_of(element), anywhere_inside))) return std::nullopt;
  if (volume(tap.rows) != Expr(0)) tap.term = substitute(tensor_of(element)(indices) * c.b, inside);
  return tap;
}

/// Undefined if that would not pay.
Expr tap_by_tap(const Contraction& c, const Draft& draft) {
  const std::vector<Slide> slides =
      filtered(slides_of(c), [](const Slide& slide) { return slide.dilation > 1; });
  const Exprs rows = mapped(slides, std::mem_fn(&Slide::axis));
  const Exprs window = mapped(slides, std::mem_fn(&Slide::tap));
  const Exprs channels = filtered(c.depth, [&](Expr axis) { return !contains(window, axis); });
  if (slides.empty() || channels.empty() || volume(window).bits() > kMostTaps) return {};

  std::vector<Tap> taps;
  double sums = 0;
  for (int64_t n = 0; n < volume(window).bits(); ++n) {
    const auto tap = tap_at(c, slides, unflatten(n, mapped(window, extent_of)));
    if (!tap) return {};
    if (tap->term.defined()) taps.push_back(*tap);
    sums += double(hinted(volume(tap->rows)));
  }
  const auto depth = double(hinted(volume(channels)));
  if (sums * (depth + kTermsForASum) >= double(hinted(volume(rows) * volume(window))) * depth ||
      !ops::is_certainly_finite(tensor_of(c.b)))
    return {};

  Context& context = *c.column.context();
  Expr total = literal(DType::F32, 0);
  for (const Tap& tap : taps) {
    Exprs axes = draft.axes;
    Exprs at = draft.axes;
    Expr reaches = boolean(true);
    for (size_t i = 0; i < rows.size(); ++i) {
      const int dim = position_of(draft.axes, rows[i]);
      axes[dim] = tap.rows[i];
      at[dim] = rows[i] - tap.first[i];
      reaches = reaches & (0 <= at[dim]) & (at[dim] < extent_of(tap.rows[i]));
    }
    const Tensor part = define_over(context, axes, sum_over(context, channels, tap.term),
                                    {.origins = draft.label.origins});
    total = total + read(part, at, reaches, literal(DType::F32, 0));
  }
  return total;
}

}  // namespace

Graph skip_padded_taps(const Graph& graph) {
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (!draft.body.defined() || original.is_constant() || draft.body.dtype() != DType::F32)
      return Tensor();
    const auto c = best_contraction(draft.body, draft.axes);
    if (!c || !tensor_of(c->b).is_constant() || !moves_elements(tensor_of(c->a))) return Tensor();
    if (const Expr total = tap_by_tap(*c, draft); total.defined()) draft.body = total;
    return Tensor();
  });
}

}  // namespace plait::optimize
