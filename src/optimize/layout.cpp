// Layouts flow forwards. A contraction puts its columns last, and everything else follows its main
// operand, so a network of convolutions is channels-last from its first layer to its outputs.
#include "optimize/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// With fewer columns, most of a register tile would be padding.
constexpr int64_t kFewestColumns = 4;

/// The last subscript that depends on `axis`, then the smaller its step there, the later.
std::pair<int, int64_t> place_in(Expr read, Expr axis) {
  const Exprs indices = indices_of(read);
  for (int dim = static_cast<int>(indices.size()) - 1; dim >= 0; --dim) {
    if (!depends_on(indices[dim], axis)) continue;
    const auto line = linear_in(indices[dim], axis);
    return {dim, line && is_uniform(line->stride) ? -std::abs(hinted(line->stride)) : -1};
  }
  return {-1, 0};
}

/// The read whose subscripts have the most axes; between equals, one whose layout was chosen here.
Expr main_read(Expr body, const Exprs& axes) {
  const Exprs reads =
      filtered(reads_in(body), [](Expr read) { return !tensor_of(read).is_constant(); });
  if (reads.empty()) return {};
  return std::ranges::max(reads, {}, [&](Expr read) {
    const auto used =
        std::ranges::count_if(axes, [&](Expr axis) { return place_in(read, axis).first >= 0; });
    return std::tuple(used, is_reduction(tensor_of(read)),
                      tensor_of(read).kind() == TensorKind::Compute);
  });
}

/// Why register tiles would not pay for packing its `b`; or empty.
std::string objection_to(const Contraction& c) {
  if (const int64_t columns = extent_of(c.column).integer().value_or(kFewestColumns);
      columns < kFewestColumns)
    return fmt::format("it has {} columns, and a register tile needs at least {}", columns,
                       kFewestColumns);
  if (!tensor_of(c.b).is_constant() && c.rows.empty())
    return "it is a vector times a matrix that is not constant, or a batch of those as in a "
           "depthwise convolution, so packing would not pay";
  if (tensor_of(c.a).is_constant() && free_vars(c.a).empty())
    return "one of its operands is a single number";
  return "";
}

}  // namespace

std::optional<Contraction> best_contraction(Expr body, const Exprs& axes) {
  std::optional<Contraction> best;
  std::tuple<bool, bool, int64_t> best_merit;
  for (Expr axis : axes) {
    const auto c = match_contraction(body, axes, axis);
    if (!c || !objection_to(*c).empty()) continue;
    const bool is_constant = tensor_of(c->b).is_constant();
    // Otherwise the last axis is the one that readers expect to find last.
    const std::tuple merit(is_constant, !is_constant && axis == axes.back(),
                           hinted(extent_of(axis)));
    if (best && merit < best_merit) continue;
    best = c;
    best_merit = merit;
  }
  return best;
}

std::string why_no_contraction(Expr body, const Exprs& axes) {
  const auto product = as_product(body, axes);
  const Exprs unshared = product ? product->unshared() : Exprs();
  if (unshared.empty()) return "";
  if (!has_tiles(body.dtype()))
    return fmt::format("no register tile sums {}", name_of(body.dtype()));
  const auto c = match_contraction(body, axes, std::ranges::max(unshared, {}, [&](Expr axis) {
                                     return position_of(axes, axis);
                                   }));
  return c ? objection_to(*c) : "an operand is computed or padded inside the sum";
}

Exprs in_memory_order(const Exprs& axes, Expr read) {
  Exprs order = filtered(axes, [&](Expr axis) { return place_in(read, axis).first >= 0; });
  std::ranges::stable_sort(order, {}, [&](Expr axis) { return place_in(read, axis); });
  for (size_t i = 0; i < axes.size(); ++i) {
    if (contains(order, axes[i])) continue;
    order.insert(order.begin() + (i == 0 ? 0 : position_of(order, axes[i - 1]) + 1), axes[i]);
  }
  return order;
}

Exprs preferred_order(const Draft& draft) {
  if (const auto c = best_contraction(draft.body, draft.axes)) {
    Exprs order =
        in_memory_order(filtered(draft.axes, [&](Expr axis) { return axis != c->column; }), c->a);
    order.push_back(c->column);
    return order;
  }
  const Expr read = main_read(usual_form(draft.body), draft.axes);
  return read.defined() ? in_memory_order(draft.axes, read) : draft.axes;
}

Expr with_axis_last(Expr original, Expr axis,
                    const std::function<Tensor(const Exprs& axes, Expr body)>& make) {
  const Tensor tensor = tensor_of(original);
  const Exprs indices = indices_of(original);
  const int dim = position_of(indices, axis);
  if (dim < 0 || dim == tensor.rank() - 1) return original;
  const auto moved = [&](Exprs items) {
    std::rotate(items.begin() + dim, items.begin() + dim + 1, items.end());
    return items;
  };
  return read(make(moved(tensor.axes()), tensor(tensor.axes())), moved(indices), guard_of(original),
              fill_of(original));
}

Graph choose_layouts(const Graph& graph) {
  return arrange_axes(graph, [](Tensor, const Draft& draft, bool is_pinned) {
    return is_pinned ? draft.axes : preferred_order(draft);
  });
}

Graph arrange_axes(const Graph& graph, const AxisOrder& order_of) {
  const Tensors exposed = exposed_tensors(graph);
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    // An output that is a map can write the caller's layout itself; a reduction is copied to it.
    const bool is_pinned = contains(exposed, original) && !is_reduction(original);
    if (draft.body.defined()) draft.arrange(order_of(original, draft, is_pinned));
    if (draft.body.defined() && draft.body.op() == Op::Reduce) {
      const auto c = best_contraction(draft.body, draft.axes);
      Reduction reduction = reduction_of(draft.body);
      const Expr read = c ? c->a : main_read(draft.body, reduction.axes);
      if (read.defined()) reduction.axes = in_memory_order(reduction.axes, read);
      draft.body = reduce(reduction);
    }
    return Tensor();
  });
}

}  // namespace plait::optimize
